"""Decoding videos, animations and image sequences, with no cache."""
