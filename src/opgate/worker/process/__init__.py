"""What each job's process has: its way to the controller, its log, and what it opened and loaded."""
