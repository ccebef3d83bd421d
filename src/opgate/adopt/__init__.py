"""`opgate init`: reads a project, and proposes its pipeline. None of the project's code is run."""
