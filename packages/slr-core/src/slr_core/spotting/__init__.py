"""Signs made one after another, in a long recording or before a camera."""
