"""A pipeline as the workflow of a CI service: plan, run each backend on its hosts, and gate."""
