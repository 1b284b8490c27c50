"""The SKResNet-TCN networks and their layers."""
