"""Readers of whole frames and of hand crops."""
