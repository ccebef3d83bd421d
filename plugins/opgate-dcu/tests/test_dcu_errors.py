"""Which messages poison a process. The messages are synthetic, in the vendors' spellings."""

import re

import pytest

from opgate_dcu.errors import QUEUE_FAULTS

FAULTS = [
    "Hip error(700), hipErrorIllegalAddress.",
    "Hip error(719), x",
    "torch.AcceleratorError: HIP error: an illegal memory access was encountered",
    "HIP error: the launch timed out and was terminated",
    "hipErrorLaunchFailure",
    "hipErrorECCNotCorrectable",
    "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION",
    "Device::callbackQueue aborting with status: 0x100f",
    "Memory access fault by GPU node-4",
    "HW Exception by GPU node-1 reason :GPU Hang",
    ">>>> KERNEL VMFault !!!! <<<<",
    "Invalid address access: 0x7f00, Error code: 1.",
    "a.hip:3: f: Device-side assertion `i < n' failed.",
    "HIPBLAS_STATUS_EXECUTION_FAILED",
    "Rocblas error, rocblas_status_internal_error",
    "HIPRAND_STATUS_LAUNCH_FAILURE",
    "HIPFFT_EXEC_FAILED",
    "Rccl error, unhandled cuda error",
]
HARMLESS = [
    "Hip error(2), out of memory.",
    "Hip error(701), too many resources",
    "torch.AcceleratorError: HIP error: invalid argument",
    "hipErrorOutOfMemory",
    "Queue 0x7f00 aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    "Rocblas error, rocblas_status_invalid_size",
    "Miopen error, miopenStatusBadParm",
    "ncclUnhandledCudaError: a call failed.\nLast error:\nHIP failure 'out of memory'",
    "Compile with `TORCH_USE_HIP_DSA` to enable device-side assertions.",
]


def is_fault(text):
    return any(re.search(pattern, text) for pattern in QUEUE_FAULTS)


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_found_among_other_output(message):
    assert is_fault(f"before\n{message}\nafter")


@pytest.mark.parametrize("message", HARMLESS)
def test_an_error_that_leaves_the_card_sound_is_no_fault(message):
    assert not is_fault(message)
