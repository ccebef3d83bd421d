"""Fusion, parity, random ops and stand-alone scripts, on real frameworks."""

import pytest

HEAD = "import numpy as np\nfrom opgate.catalog import *\n"
RULE = """
from opgate.worker import Fusion
from opgate.worker.paddle import PaddleRunner

class Ruled(PaddleRunner):
    def fusion(self, op, dtype):
        return Fusion("static", {must}, {never}, [{name!r}])
"""
PLUGIN = "from opgate.plugin import *\n@hookimpl\ndef opgate_runner(): return RunnerRef('ruled:Ruled', fork=True)"


def run(project, python, entry, tests="*planted*", dtype="fp32", framework="paddle", **config):
    project.write("pipelines/planted.py", f"{HEAD}OPS = [{entry}]")
    suites = {"catalog": {"kind": "catalog", "modules": ["planted.py"]}}
    project.pipeline({"cpu": {"dtypes": [dtype], "python": python, **config}}, framework=framework, suites=suites)
    return project.opgate("run", "cpu", "--test", tests, "--json")


@pytest.mark.parametrize(
    ("name", "must", "never", "states"),
    [
        ("matmul_add_act_fuse_pass", ["fc"], ["matmul"], {"cpu/fc/fp64": "proven"}),
        ("matmul_add_act_fuse_pass", ["matmul"], ["fc"], {"cpu/matmul/fp64": "failed"}),
        ("fused_gemm_epilogue_pass", ["matmul", "add"], ["fused_gemm_epilogue"], {"cpu/matmul/fp64": "proven"}),
        ("fused_gemm_epilogue_pass", ["fc"], [], {"cpu/fc/fp64": "failed"}),
    ],
)
def test_a_fusion_must_fire_or_must_not(project, paddle, name, must, never, states):
    project.plugin(PLUGIN, "rules", "opgate.backends.cpu")
    project.write("site/ruled.py", RULE.format(name=name, must=must, never=never))
    project.pipeline({"cpu": {"dtypes": ["fp64"], "python": paddle}})
    assert project.opgate("run", "cpu", "--test", "*::matmul_add[*", "--json").states == states


def test_modes_that_are_each_near_the_reference_and_far_from_each_other_fail_parity(project, paddle):
    call = "lambda p, x: p.exp(x) * (1 + (1e-5 if p.in_dynamic_mode() else -1e-5))"
    ran = run(project, paddle, f'Op("exp", np.exp, [sample("planted", tensor(values=[1.0]))], paddle={call})')
    assert ran.named("failure") == {"exp[fp32-planted-parity]"}


@pytest.mark.parametrize(
    ("call", "is_wrong", "state"),
    [
        ("p.rand([9999])", "not (abs(x.mean() - 0.5) < 0.012 and 0 <= x.min() and x.max() <= 1)", "proven"),
        ("p.rand([9999]) ** 2", "not (abs(x.mean() - 0.5) < 0.012 and 0 <= x.min() and x.max() <= 1)", "failed"),
        ("p.rand([9999])", "abs(x.mean() - 0.5) > 0.05", "reached"),
    ],
)
def test_a_random_op_is_judged_by_its_statistics(project, paddle, call, is_wrong, state):
    verify = f"lambda outputs: 'not uniform' if any({is_wrong} for x in outputs) else None"
    entry = f'Op("uniform", lambda: np.zeros(9999), [sample("planted")], paddle=lambda p: {call}, verify={verify})'
    assert run(project, paddle, entry).states == {"cpu/uniform/fp32": state}


@pytest.mark.parametrize(
    ("framework", "test"),
    [
        *(("paddle", f"*::tanh[*-planted-{mode}]") for mode in ("eager", "static", "to_static", "inference")),
        ("paddle", "*::tanh[*-planted-old_ir]"),
        ("paddle", "*::tanh_grad[*-planted-static]"),
        ("torch", "*::tanh[*-planted-eager]"),
    ],
)
def test_a_failed_case_reproduces_without_opgate(project, request, framework, test):
    python = request.getfixturevalue(framework)
    op = "tanh_grad" if "_grad" in test else "tanh"
    bindings = 'paddle="tanh", torch="tanh", old_ir=old_op("tanh", "X"), grad=True'
    project.write("pipelines/claims.yaml", "tanh: [fp32]\ntanh_grad: [fp32]")
    entry = f'Op("tanh", np.sin, [sample("planted", tensor(2, 3))], {bindings})'
    assert run(project, python, entry, test, framework=framework, claims="claims.yaml").code == 1
    explain = ("explain", "cpu", op, "fp32", "--script")
    project.write("wrong.py", script := project.opgate(*explain).out)
    assert "result 0 is wrong" in project.run(python, "wrong.py").err
    assert "import opgate" not in script

    project.write("pipelines/planted.py", f"{HEAD}OPS = [{entry.replace('np.sin', 'np.tanh')}]")
    project.write("right.py", project.opgate(*explain).out)
    assert project.run(python, "right.py").out == "the results are right\n"


def test_an_op_with_nothing_to_check_is_excluded_with_its_reason(project, paddle):
    project.pipeline({"cpu": {"dtypes": ["int32"], "ops": ["empty", "triu"], "python": paddle}})
    ran = project.opgate("ci", "--json")
    assert "cpu/empty/int32" not in ran.states
    assert "any values are right" in ran.findings("excluded")[0]["message"]
