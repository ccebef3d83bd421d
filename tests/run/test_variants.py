MODULE = """
import os
import numpy as np
from opgate.catalog import Op, sample, tensor
diagonal = int(os.getenv("TABLE", 0))
OPS = [Op("tril", np.tril, [sample("planted", tensor(3, 3))], paddle=lambda p, x: p.tril(x, diagonal))]
"""


def test_a_cell_that_fails_only_in_a_variant_is_failed(project, paddle):
    project.write("pipelines/planted.py", MODULE)
    variants = {"table": {"env": {"TABLE": "1"}, "ops": ["tril"]}}
    suites = {"catalog": {"kind": "catalog", "modules": ["planted.py"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": paddle, "variants": variants}}, suites=suites)
    ran = project.opgate("run", "cpu", "--test", "*planted-eager]*", "--test", "*::silu[*-matrix-eager]*", "--json")
    assert ran.json["totals"]["tests"] == 3
    assert ran.states == {"cpu/silu/fp32": "proven", "cpu/tril/fp32": "failed"}
    assert [each["test"] for each in ran.findings("failure")] == ["catalog::tril[fp32-planted-eager]@table"]


def test_a_cap_on_the_instruction_set_leaves_out_the_dtypes_that_it_takes_away(project, paddle):
    variants = {"avx2": {"env": {"ONEDNN_MAX_CPU_ISA": "AVX2"}}}
    project.pipeline({"onednn": {"dtypes": ["fp32", "bf16"], "ops": ["fc"], "python": paddle, "variants": variants}})
    ran = project.opgate("run", "onednn", "--test", "*::fc[*-matrix-old_ir]*", "--json")
    varied = [test for cell in ran.json["cells"] for test in cell["tests"] if test.endswith("@avx2")]
    assert ran.code == 0
    assert varied == ["catalog::fc[fp32-matrix-old_ir]@avx2"]
    assert "has no bf16" in ran.findings("unsupported")[0]["message"]
