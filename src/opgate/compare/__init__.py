"""The controller's side of `opgate compare`: where the script runs, and what its processes found."""
