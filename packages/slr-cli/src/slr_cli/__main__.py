"""Entry point for `python -m slr_cli`, which torchrun uses."""

from slr_cli.app import main

main()
