"""Normalisation, features and augmentation of keypoints, in torch."""
