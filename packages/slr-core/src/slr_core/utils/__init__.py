"""General-purpose helpers that are independent of sign language."""
