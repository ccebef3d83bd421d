"""Reads YAML files into dataclasses, strictly. It knows nothing of what the files mean."""
