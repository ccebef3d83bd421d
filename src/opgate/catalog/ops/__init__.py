"""The built-in entries, one module for each op family."""
