"""The errors that leave a process's card unusable, as Paddle, torch and Kunlunxin's libraries spell them.

A bad argument, a missing feature or a lack of memory is the test's own failure, and leaves the card sound.
"""

_FAULTS = (
    r"(Device abnormal|Device is being reset|Exception in kernel|Kernel execution timed out|Execution error"
    r"|Hardware module|Uncorrectable ECC|Overheat|DMA |Error in PCIE|Error init |Firmware not)"
)
_CUDA_CODES = r"(214|700|702|710|714|715|716|717|718|719)"
_HARMLESS = r"(?i:memory not enough|out of memory|invalid (param|argument)|not supported)"

DEVICE_ERRORS = (
    rf"XPU Error <-?\d+>, {_FAULTS}",
    # The runtime prints this itself, even if no call returns the error.
    rf"\[XPURT\].*\(-?\d+\) {_FAULTS}",
    r"\bXPUERR_(ABNORMAL|KEXCEPTION|TIMEOUT|UCECC|OVERHEAT|UNEXPECT|DEVRESET|PEERRESET|HWEXCEPTION|HBM_INIT|DEVINIT"
    r"|DMATIMEOUT|DMAABORT|MCUUNINIT|PCIE)\b",
    # An asynchronous fault. Paddle's format string has no place for the reason, so there may be none.
    rf"XPU Runtime Error:(?!.*{_HARMLESS})",
    r"\bXDNN_RUNTIME_ERROR\b",
    r"\bXBLAS_STATUS_(INTERNAL_ERROR|EXECUTION_FAILED|MAPPING_ERROR)\b",
    r"\bCUFFT_EXEC_FAILED\b",
    r"\bBKCL_RUNTIME_ERROR\b",
    # Kunlunxin's torch, and Paddle on the newer runtime, go through an imitation of CUDA.
    r"an illegal (memory access|instruction) was encountered",
    r"device-side assert triggered",
    r"unspecified launch failure",
    r"the launch timed out and was terminated",
    r"uncorrectable ECC error encountered",
    rf"\bCUDA error\({_CUDA_CODES}\)",
    rf"XPU Runtime Error <{_CUDA_CODES}>",
    # Paddle looks the imitation's codes up among the older runtime's, and may find no words.
    rf"XPU Error <{_CUDA_CODES}>, Unknown error",
    r"\bcudaError(IllegalAddress|IllegalInstruction|LaunchFailure|LaunchTimeout|Assert|ECCUncorrectable)\b",
)
