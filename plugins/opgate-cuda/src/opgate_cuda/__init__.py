"""The NVIDIA CUDA backend. This file is lent to workers, so it imports nothing."""
