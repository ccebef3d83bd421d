"""The controller's side of `opgate record`."""
