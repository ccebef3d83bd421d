"""Takes the bindings that only a card can run through Paddle's argument parsing and shape inference.

This runs in Paddle's interpreter. Its arguments are a cache folder and any op modules. It prints, as JSON, what is
wrong with each test, or null.
"""

import ctypes
import json
import sys
from pathlib import Path

import paddle

from opgate.catalog import FP8, Case, DType
from opgate.catalog.load import built_in, own_entries
from opgate.engine.call import MAIN
from opgate.worker import compile_for_paddle
from opgate.worker.paddle import PaddleRunner, modes

RUNNER = PaddleRunner("cpu", {})
REGISTERED = set(paddle.base.core._get_registered_phi_kernels("all"))
NO_KERNEL = {"flip_grad"}
"""No build has these: the gradient is the op itself."""
STUBS = ctypes.CDLL(str(compile_for_paddle(Path(__file__).with_name("stubs.cc"), Path(sys.argv[1]))))


def call(case, inputs):
    binding = RUNNER.call(case, False).bindings[MAIN]
    return modes.listed(binding(paddle, *inputs))


def eager(case, gradient):
    """Describe the outputs. Return None for gradients: Paddle drops those that hold no memory."""
    arrays = RUNNER.call(case, gradient).arrays()
    tensors = []
    for position, array in enumerate(arrays["inputs"]):
        tensors.append(modes.to_device(array, stop_gradient=position not in arrays["wanted"]))
    calls = STUBS.stub_calls()
    outputs = call(case, tensors)
    if gradient:
        calls = STUBS.stub_calls()
        targets = [outputs[position] for position in arrays["cotangents"]]
        sources = [tensors[position] for position in arrays["wanted"]]
        cotangents = [paddle.to_tensor(array) for array in arrays["cotangents"].values()]
        paddle.grad(targets, sources, cotangents, allow_unused=True)
    if STUBS.stub_calls() == calls:
        raise LookupError("the binding does not reach its kernel")
    if gradient:
        return None
    return [describe(output) for output in outputs]


def static(case, gradient):
    """Describe the outputs or gradients. Building the program infers them, so it is not run."""
    arrays = RUNNER.call(case, gradient).arrays()
    with modes.new_program() as feed:
        variables = []
        for position, array in enumerate(arrays["inputs"]):
            variables.append(modes.data(feed, array, position in arrays["wanted"]))
        outputs = call(case, variables)
        if gradient:
            targets = [outputs[position] for position in arrays["cotangents"]]
            sources = [variables[position] for position in arrays["wanted"]]
            cotangents = [modes.data(feed, array) for array in arrays["cotangents"].values()]
            outputs = paddle.static.gradients(targets, sources, cotangents)
        return [describe(output) for output in outputs]


def describe(tensor):
    dtype = DType.parse(str(tensor.dtype).removeprefix("paddle."))
    return f"{dtype}{list(tensor.shape)}"


def expected(case, gradient):
    if gradient:  # a gradient is like its input, and its reference would take long
        tensors = [case.inputs[position] for position in case.differentiated]
    else:
        tensors = case.expected
    return [f"{tensor.dtype}{list(tensor.values.shape)}" for tensor in tensors]


def fault(mode, case, gradient):
    try:
        inferred = mode(case, gradient)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    if inferred is not None and inferred != expected(case, gradient):
        return f"Paddle infers {inferred}, and the reference gives {expected(case, gradient)}"
    return None


def card_only(op):
    """Yield the kernels of an entry that this build lacks, each with whether it is the gradient's."""
    if not op.paddle or op.pattern:
        return
    for gradient in (False, True) if op.grad else (False,):
        kernel = RUNNER.kernel(op, gradient)
        if kernel not in REGISTERED | NO_KERNEL:
            yield kernel, gradient


def cases(op, gradient):
    for dtype in op.dtypes:
        for sample in op.samples_for(dtype):
            case = Case(op, sample, dtype)
            if not gradient or (dtype.is_float and sample.has_gradient and case.differentiated):
                yield case


def main():
    paddle.set_flags({"FLAGS_call_stack_level": 0})
    paddle.nn.quant.quantized_linear._get_arch_info = lambda: 80  # a card says which layout its weights have
    faults = {}
    for op in [*built_in(), *own_entries(sys.argv[2:])]:
        for kernel, gradient in card_only(op):
            STUBS.add_stub(kernel.encode())
            for case in cases(op, gradient):
                for mode in (eager,) if op.writes or not case.stated_dtypes.isdisjoint(FP8) else (eager, static):
                    faults[f"{kernel}[{case.dtype}-{case.sample.name}-{mode.__name__}]"] = fault(mode, case, gradient)
    print(json.dumps(faults))


main()
