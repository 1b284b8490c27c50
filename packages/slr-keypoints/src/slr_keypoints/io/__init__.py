"""Keypoint file parsing and convention inference."""
