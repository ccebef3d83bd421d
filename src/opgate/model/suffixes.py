"""The suffixes of C++ files, with those of device code."""

HEADERS = (".h", ".hpp", ".cuh", ".inl")
COMPILED = (".c", ".cc", ".cpp", ".cu", ".kps")
CPP_SUFFIXES = (*HEADERS, *COMPILED)
