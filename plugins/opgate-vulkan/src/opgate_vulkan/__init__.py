"""The Vulkan backend: the torch device that the package torchvulkan adds."""
