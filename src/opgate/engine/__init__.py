"""One engine for a kernel call, wherever the call comes from. It needs only NumPy."""
