"""Preprocessing and augmentation of frames and hand crops, in torch."""
