"""One backend made ready on this host: its claims, and the check of its witness."""
