"""The model directory: config, weights, leakage index, model card and migrations."""
