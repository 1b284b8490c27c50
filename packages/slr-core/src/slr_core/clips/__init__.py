"""Loading single clips through worker processes and caches, and fingerprinting them."""
