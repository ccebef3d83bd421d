"""A program that prints `device KIND NAME` for each Vulkan 1.3 device, with discrete GPUs first.

It asks the Vulkan loader, because few hosts have `vulkaninfo`. It is a process of its own, because a driver can hang.
"""

import ctypes
import struct
import sys

KINDS = {2: "discrete", 1: "integrated", 3: "virtual", 0: "other", 4: "software"}
"""The values of VkPhysicalDeviceType, best first."""
VERSION_1_3 = 1 << 22 | 3 << 12
INSTANCE_CREATE_INFO = struct.pack("iPIPIPIP", 1, 0, 0, 0, 0, 0, 0, 0)
"""A VkInstanceCreateInfo with no layer and no extension."""
PROPERTIES = struct.Struct("I12xi256s")
"""The version, type and name at the start of a VkPhysicalDeviceProperties."""
PROPERTIES_BYTES = 1024
MAX_DEVICES = 64


def list_devices(vulkan: ctypes.CDLL) -> list[tuple[int, str]]:
    """Return the type and the name of each device that has Vulkan 1.3."""
    instance = ctypes.c_void_p()
    status = vulkan.vkCreateInstance(INSTANCE_CREATE_INFO, None, ctypes.byref(instance))
    if status < 0:
        sys.exit(f"no Vulkan driver starts: vkCreateInstance gave {status}")
    count = ctypes.c_uint32(MAX_DEVICES)
    handles = (ctypes.c_void_p * MAX_DEVICES)()
    status = vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles)
    if status < 0:
        sys.exit(f"no Vulkan driver has a device: vkEnumeratePhysicalDevices gave {status}")
    devices = []
    for handle in handles[: count.value]:
        properties = ctypes.create_string_buffer(PROPERTIES_BYTES)
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), properties)
        version, kind, name = PROPERTIES.unpack_from(properties)
        if version >= VERSION_1_3:
            devices.append((kind, name.partition(b"\0")[0].decode(errors="replace")))
    return devices


def main() -> None:
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError as error:
        sys.exit(f"install the Vulkan loader, or put it on LD_LIBRARY_PATH: {error}")
    devices = list_devices(vulkan)
    if not devices:
        sys.exit("no device has Vulkan 1.3, which torchvulkan needs")
    for kind, name in sorted(devices, key=lambda device: list(KINDS).index(device[0])):
        print("device", KINDS[kind], name)


if __name__ == "__main__":
    main()
