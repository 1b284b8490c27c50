"""The `slr` command line. Each command parses its arguments, calls slr_core and prints."""
