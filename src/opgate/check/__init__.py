"""What `opgate check` works out for itself, in place of a pipeline: the framework, its interpreter and the backend."""
