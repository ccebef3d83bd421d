import pytest


@pytest.fixture
def tree(project):
    """A small synthetic source tree beside the pipeline, and a function that writes to it."""

    def write(path, text):
        project.write(f"tree/paddle/{path}", text)

    write("phi/kernels/CMakeLists.txt", 'if(WITH_ROCM)\n  list(REMOVE_ITEM kernel_gpu "gpu/eigh.cu")\nendif()\n')
    write(
        "phi/ops/yaml/op_compat.yaml", "- op : full (fill_constant)\n- op: multiply(old_mul)\n  backward : a_grad (b)"
    )
    return write
