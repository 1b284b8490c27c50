"""Few-shot learning: new signs from prototypes, with no training."""
