"""Records the checks that a test makes, in whatever form, so that the gate can tell when they get looser."""
