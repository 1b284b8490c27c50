"""Data set discovery, duplicate detection, splitting and auditing."""
