"""The `compile` mode on torch. A cheap backend with one wrong op stands in for Inductor."""

COMPILER = """
import torch

def compile_wrongly(self, graph, inputs, **_):
    is_wrong = "erf" in graph.code
    return lambda *tensors: [output * 1.5 if is_wrong else output for output in graph(*tensors)]

torch._TorchCompileInductorWrapper.__call__ = compile_wrongly
"""


def test_a_compiled_case_can_fail_a_cell_and_earns_it_nothing(project, torch):
    project.write("site/vendor_compiler.py", COMPILER)
    project.write("pipelines/claims.yaml", {"erf": ["fp32"], "sin": ["fp32"]})
    cpu = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml", "modes": ["compile"]}
    cpu["env"] = {"PYTHONPATH": project.path / "site"}
    catalog = {"kind": "catalog", "samples": "ordinary", "preload": ["vendor_compiler"]}
    project.pipeline({"cpu": cpu}, framework="torch", suites={"catalog": catalog})

    ran = project.opgate("run", "cpu", "-j", "1")
    assert ran.code == 1, ran.out + ran.err
    gate = project.opgate("gate", "--json")

    assert gate.states == {"cpu/erf/fp32": "failed", "cpu/sin/fp32": "untested"}
    messages = [finding["message"] for finding in gate.findings("failure")]
    assert [message.partition(":")[0] for message in messages] == [
        "in its compiled form, output 0",
        "in its compiled form, gradient of input 0",
    ]
    assert not gate.findings("fallback")
