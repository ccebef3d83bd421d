"""`--resume` and `--last-failed`: what the last run left, and whether it still holds."""
