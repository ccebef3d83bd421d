"""What must hold for every built-in entry, with no framework."""

import pytest

from opgate.catalog import Aten, Case
from opgate.catalog.load import built_in
from opgate.engine import script
from opgate.engine.call import Operand
from opgate.worker.bindings import bind


@pytest.mark.parametrize("op", built_in(), ids=lambda op: op.name)
def test_every_sample_has_a_reference_and_every_binding_can_be_written_out(op):
    bindings = [op.paddle, op.old_ir, op.unfused, op.torch.call if isinstance(op.torch, Aten) else None]
    assert op.paddle or op.old_ir or op.torch
    for dtype in op.dtypes:
        for sample in op.samples_for(dtype):
            case = Case(op, sample, dtype)
            assert case.expected
            passed = [Operand.of(given) for given, spec in zip(case.inputs, sample.inputs, strict=True) if spec.passed]
            for binding in filter(None, bindings):
                call = bind(binding, sample.attrs, lambda _, each: each.long_name)
                compile(script.traced("call", call, ["module"], passed), op.name, "exec")


def test_a_script_keeps_a_bindings_comparisons():
    source = script.traced("call", lambda x: -x * (x != 0) * (x >= 1) // 2, ["x"])
    assert "(x != 0)" in source
    assert "(x >= 1)" in source
