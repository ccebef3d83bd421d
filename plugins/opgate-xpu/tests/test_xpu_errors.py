"""Which messages poison a process. The messages are synthetic, in the vendors' spellings."""

import re

import pytest

from opgate_xpu.errors import DEVICE_ERRORS

FAULTS = [
    "XPU Error <714>, Exception in kernel execution",
    "XPU Error <-707>, DMA timed out, a reboot maybe needed",
    "[WARN][XPURT][xpu_llwait:675] ioctl() fail, (714) Exception in kernel execution",
    "XPUERR_KEXCEPTION",
    "(External) XPU Runtime Error:  (at xpu_info.cc:170)",
    "add XDNN Error, XDNN_RUNTIME_ERROR",
    "XBLAS_STATUS_INTERNAL_ERROR",
    "XBLAS_STATUS_EXECUTION_FAILED",
    "fc XBLAS Error <11>, XBLAS_STATUS_MAPPING_ERROR",
    "FFT Error <6>, CUFFT_EXEC_FAILED",
    "XPU Runtime Error <716>, misaligned address",
    "XPU Error <719>, Unknown error",
    "BKCL Error, BKCL_RUNTIME_ERROR",
    "CUDA error: an illegal memory access was encountered",
]
HARMLESS = [
    "XPU Error <2>, Device memory not enough",
    "XPU Runtime Error: Out of memory",
    "XPU Runtime Error: Invalid parameter",
    "[WARN][XPURT][xpu_lllaunch_async:543] ioctl() fail, (712) Operation not supported",
    "XPURT libxpurt.so loaded",
    "XPU Runtime Error <2>, out of memory",
    "XPU Error <1>, Unknown error",
    "XPUERR_NOMEM",
    "XDNN_NO_ENOUGH_WORKSPACE",
    "XBLAS_STATUS_INVALID_VALUE",
    "BKCL Error, BKCL_INVALID_ARGUMENT",
]


def is_fault(text):
    return any(re.search(pattern, text) for pattern in DEVICE_ERRORS)


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_found_among_other_output(message):
    assert is_fault(f"before\n{message}\nafter")


@pytest.mark.parametrize("message", HARMLESS)
def test_an_error_that_leaves_the_card_sound_is_no_fault(message):
    assert not is_fault(message)
