"""Plugin interfaces and discovery. Nothing here imports torch."""
