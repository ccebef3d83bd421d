"""The faults that kill a process's queues on a card, as Paddle, torch and the runtime below both spell them.

Running out of memory and a bad argument are not among them.
"""

_RUNTIME = (
    r"\b(Hip|HIP|hip) (runtime )?(error|failure):? ?\(?(214|700|702|710|714|715|716|717|718|719)\b",
    r"an illegal (memory access|instruction) was encountered",
    r"device-side assert triggered",
    r"unspecified launch failure",
    r"the launch timed out and was terminated",
    r"uncorrectable ECC error encountered",
    r"(HIP|CUDA) error: (an illegal memory access|device-side assert|uncorrectable ECC|misaligned address)",
    r"\b(hip|cuda)Error(IllegalAddress|LaunchFailure|LaunchTime[Oo]ut|Assert|ECCNotCorrectable|ECCUncorrectable)\b",
    r"\bHSA_STATUS_ERROR_(EXCEPTION|ILLEGAL_INSTRUCTION|MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|FATAL)\b",
    r"(callbackQueue|Queue 0x[0-9a-f]+) [Aa]borting with (error|status)(?!.*(OUT_OF_RESOURCES|0x1008))",
    r"(Memory access fault|HW Exception) by \w+ node",
    r"Memory Fault Error \[",
    # DTK's own words.
    r"KERNEL VMFault|VMFault HSA QUEUE ANALYSIS",
    r"Invalid address access: 0x[0-9a-f]+",
    # What a kernel prints when its assertion fails, which may be long before a call returns the error.
    r"Device-side assertion `.*' failed",
    r"Error: \S+\.(cu|cuh|hip|h):\d+ Assertion `.*` failed\.",
)

_LIBRARIES = (
    r"\b(HIP|CU)(BLAS|SOLVER|SPARSE)_STATUS_(EXECUTION_FAILED|MAPPING_ERROR)\b",
    r"\bHIPRAND_STATUS_(LAUNCH_FAILURE|PREEXISTING_FAILURE)\b",
    r"\b(HIP|CU)FFT_EXEC_FAILED\b",
    # rocBLAS has no status of its own for a kernel that failed.
    r"([Rr]oc[Bb][Ll][Aa][Ss]|CUDA|HIP) error[,:] rocblas_status_internal_error",
    # RCCL has one error for every failed HIP call, and may say afterwards that memory ran out.
    r"(ncclUnhandledCudaError|unhandled (cuda|hip) error)"
    r"(?![\s\S]{0,1000}(out of memory|invalid argument|Failed to CUDA))",
)

QUEUE_FAULTS = (*_RUNTIME, *_LIBRARIES)
