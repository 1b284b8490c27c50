"""The options of a training run, and their resolution. Nothing here imports torch."""
