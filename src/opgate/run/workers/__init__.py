"""The controller's end of the worker processes."""
