"""The built-in layouts. Each returns a data set, or None if the directory does not match it."""
