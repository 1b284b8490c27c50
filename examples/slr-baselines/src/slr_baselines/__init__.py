"""Pose-TGCN and Pose-GRU (Li, Rodriguez, Yu and Li, 2020) as a plugin for slr."""
