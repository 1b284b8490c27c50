"""Decoding frames and selecting keyframes."""
