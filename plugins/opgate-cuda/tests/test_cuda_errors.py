"""Which messages poison a process. The messages are synthetic, in the vendors' spellings."""

import re

import pytest

from opgate_cuda.errors import STICKY_ERRORS

FAULTS = [
    "(External) CUDA error(700), an illegal memory access was encountered.",
    "CUDA error(717), operation not supported on global/shared address space.",
    "CU error(719).",
    "torch.AcceleratorError: CUDA error: misaligned address",
    "CUDA error after kernel (relu): misaligned address",
    "CUDA driver error: hardware stack error",
    "Triton Error [CUDA]: misaligned address",
    "Cuda failure 'invalid program counter'",
    "cuda runtime error (710) : at add.cu:12",
    "CUDA error: uncorrectable ECC error encountered",
    "CUDA error: tensor memory not completely freed",
    "Search for `cudaErrorIllegalAddress' in the documentation",
    "cuLaunchKernel gave CUDA_ERROR_LAUNCH_FAILED",
    "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`",
    "cuDNN error: CUDNN_STATUS_EXECUTION_FAILED_CUDART",
    "cusolver error: CUSOLVER_STATUS_EXECUTION_FAILED",
    "CUDA error: execution failed when calling `cusparseSpMM`",
    "cuFFT error: CUFFT_EXEC_FAILED",
    "CURAND_STATUS_LAUNCH_FAILURE",
    "CUBLAS error(13).",
    "CUDNN error(5000),",
    "CURAND error(201).",
    "CUFFT error(6).",
    "CUSparse error(6).",
    "NCCL error(1), unhandled cuda error.",
    "a.cu:9: f: block: [0,0,0], thread: [3,0,0] Assertion `i < n` failed.",
    "Error: gather.cu.h:60 Assertion `index < size` failed. Bad index",
]
HARMLESS = [
    "torch.AcceleratorError: CUDA error: out of memory",
    "torch.AcceleratorError: CUDA error: invalid argument",
    "CUDA error(2), out of memory.",
    "CUDA error(701), too many resources requested for launch.",
    "CUDA error(7000)",
    "cudaErrorLaunchOutOfResources",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "CUBLAS error(7).",
    "CUDNN_STATUS_NOT_SUPPORTED",
    "UserWarning: Plan failed with a CuDNNError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
    "ncclUnhandledCudaError: a call failed.\nLast error:\nCuda failure 2 'out of memory'",
    "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
    "runtime error: load of misaligned address 0x1",
    "uncorrectable ECC errors: 0",
]


def is_fault(text):
    return any(re.search(pattern, text) for pattern in STICKY_ERRORS)


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_found_among_other_output(message):
    assert is_fault(f"before\n{message}\nafter")


@pytest.mark.parametrize("message", HARMLESS)
def test_an_error_that_leaves_the_card_sound_is_no_fault(message):
    assert not is_fault(message)
