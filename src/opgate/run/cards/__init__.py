"""A host's devices, and the leases that jobs take on them."""
