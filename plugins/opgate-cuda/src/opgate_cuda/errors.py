"""The errors after which every CUDA call in a process fails, as Paddle, torch and NVIDIA's libraries spell them.

Running out of memory and a bad argument are not among them. Nor is torch's `AcceleratorError` by itself, which
stands for those too.
"""

_CODES = r"(214|220|226|700|702|710|714|715|716|717|718|719|721|810|911)"

_RUNTIME = (
    r"an illegal (memory access|instruction) was encountered",
    r"device-side assert triggered",
    r"unspecified launch failure",
    r"the launch timed out and was terminated",
    r"uncorrectable (ECC error encountered|NVLink error detected)",
    r"operation not supported on global/shared address space",
    r"Invalid access of peer GPU memory over nvlink",
    r"tensor memory not completely freed",
    r"the MPS client has been terminated by the server",
    r"an async error has occurr?ed in external entity",
    # Other programs use these words too, so CUDA must be named before them.
    r"((CUDA|Cuda|cuda) (\w+ )?([Ee]rror|[Ff]ailure)|Error \[CUDA\]).{0,80}"
    r"(misaligned address|hardware stack error|invalid program counter|uncorrectable (ECC|NVLink) error)",
    r"\bcudaError(IllegalAddress|IllegalInstruction|MisalignedAddress|InvalidAddressSpace|InvalidPc|Assert"
    r"|HardwareStackError|LaunchFailure|LaunchTimeout|ECCUncorrectable|NvlinkUncorrectable|Contained"
    r"|TensorMemoryLeak|MpsClientTerminated|ExternalDevice)\b",
    r"\bCUDA_ERROR_(ILLEGAL_ADDRESS|ILLEGAL_INSTRUCTION|MISALIGNED_ADDRESS|INVALID_ADDRESS_SPACE|INVALID_PC|ASSERT"
    r"|HARDWARE_STACK_ERROR|LAUNCH_FAILED|LAUNCH_TIMEOUT|ECC_UNCORRECTABLE|NVLINK_UNCORRECTABLE|CONTAINED"
    r"|TENSOR_MEMORY_LEAK|MPS_CLIENT_TERMINATED|EXTERNAL_DEVICE)\b",
    rf"\b(CU|CUDA|Cuda|cuda) (runtime |driver )?(error|failure):? ?\(?{_CODES}\b",
    # What a kernel prints when its assertion fails, which may be long before a call returns the error.
    r"block: \[\d+,\d+,\d+\], thread: \[\d+,\d+,\d+\] Assertion `",
    r"Error: \S+\.(cu|cuh|h):\d+ Assertion `.*` failed\.",
)

_LIBRARIES = (
    # torch warns of a cuDNN plan that failed, and goes on with the next plan.
    r"(?<!Plan failed with a CuDNNError: cuDNN error: )\bCUDNN_STATUS_(EXECUTION_FAILED|MAPPING_ERROR)",
    r"\b(CUBLAS|CUSOLVER|CUSPARSE)_STATUS_(EXECUTION_FAILED|MAPPING_ERROR)\b",
    r"\bCURAND_STATUS_(LAUNCH_FAILURE|PREEXISTING_FAILURE)\b",
    r"\bCUFFT_EXEC_FAILED\b",
    r"CUDA error: execution failed when calling `? ?cusparse",
    # Paddle gives only the number when it cannot find its file of messages.
    r"\bCUBLAS error\((11|13)\)",
    r"\bCUDNN error\((7|8|500\d)\)",
    r"\bCURAND error\((201|202)\)",
    r"\bCUFFT error\(6\)",
    r"\b(CUSOLVER|CUSparse) error\((5|6)\)",
    # NCCL has one error for every failed CUDA call, and may say afterwards that memory ran out.
    r"(ncclUnhandledCudaError|unhandled cuda error)"
    r"(?![\s\S]{0,1000}(out of memory|invalid argument|Failed to CUDA))",
)

STICKY_ERRORS = (*_RUNTIME, *_LIBRARIES)
