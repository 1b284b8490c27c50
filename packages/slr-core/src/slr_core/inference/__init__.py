"""Running a trained model: clips in, probabilities out. Nothing here imports torch."""
