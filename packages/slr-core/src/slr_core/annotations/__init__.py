"""Annotation formats: ELAN files, subtitles and tables."""
