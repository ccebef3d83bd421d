"""`own_ops` follows the project's source, and the gate says what a proof leaves out."""

from dataclasses import replace

import pytest

from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.model import Job, UsageError
from opgate.run.project.own_ops import OwnOps
from opgate.worker.preloading import import_all
from synthetic import Results, blocking, result

SCALE = 'import torch, vision\n@torch.library.custom_op("acme::scale")\ndef times(x): ...\n'
COMPUTED = "import torch, vision\ntorch.library.custom_op(name())\n"


def own(project, files, patterns=("*",), framework="torch"):
    for name, text in files.items():
        project.write(name, text)
    return OwnOps(patterns, framework, project.path / "pipelines")


@pytest.mark.parametrize(("code", "ops"), [(SCALE, {"acme::scale", "acme::loaded"}), (COMPUTED, {"acme::loaded"})])
def test_the_ops_of_a_library_are_not_the_projects(project, code, ops):
    assert own(project, {"a.py": code}).claimed(["acme::loaded", "vision::nms"]) == ops


def test_the_builds_ops_count_only_in_a_namespace_that_the_source_names(project):
    ops = own(project, {"a.py": SCALE, "b.py": COMPUTED})
    assert ops.claimed([], of_build=["acme::built", "prepacked::linear"]) == {"acme::scale", "acme::built"}


def test_a_paddle_op_counts_before_any_code_loads_it(project):
    ops = own(project, {"a.cc": "PD_BUILD_OP(f);"}, framework="paddle")
    assert ops.claimed(["f_grad", "of_a_library"]) == {"f", "f_grad"}


def test_an_op_counts_where_it_uses_the_library_object_of_another_module(project):
    ops = own(project, {"a.py": 'from base import lib\nlib.define("f(Tensor x) -> Tensor")'})
    assert list(ops.modules_to_ask([project.path])) == ["a"]


@pytest.mark.parametrize("folder", ["third_party", "examples", "benchmarks", "build", "dist", "vendor/inner"])
def test_a_folder_of_a_package_counts_whatever_its_name(project, folder):
    ops = own(project, {"src/acme/__init__.py": "", f"src/acme/{folder}/a.py": SCALE})
    assert ops.claimed([]) == {"acme::scale"}


@pytest.mark.parametrize("folder", ["examples", "csrc/third_party"])
def test_an_op_that_is_set_aside_is_named_and_counts_once_it_is_loaded(project, folder):
    ops = own(project, {f"{folder}/a.py": SCALE})
    assert (ops.claimed([]), ops.left_out) == (set(), ["acme::scale"])
    assert ops.claimed(["acme::scale"]) == {"acme::scale"}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("b.cc", 'TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, m) { m.def("late(Tensor x) -> Tensor"); }'),
        ("b.cc", "TORCH_LIBRARY(ext, m) { define_all(m); }"),
    ],
)
def test_a_definition_with_an_incomplete_name_needs_an_op(project, name, code):
    ops = own(project, {"a.py": SCALE, name: code})
    assert [definition.source.path.name for definition in ops.unnamed(ops.claimed([]))] == [name]
    assert not list(ops.unnamed(ops.claimed(["ext::late"])))
    assert not list(own(project, {}, ["acme::scale"]).unnamed(["acme::scale"]))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("b.py", 'library = torch.library.Library("ext", "FRAGMENT")'),
        ("b.cc", 'TORCH_LIBRARY(ext, m) { m.class_<Cache>("Cache").def("size", &Cache::size); }'),
    ],
)
def test_a_library_without_ops_needs_none(project, name, code):
    ops = own(project, {"a.py": SCALE, name: code})
    assert ops.claimed([]) == {"acme::scale"}
    assert not list(ops.unnamed(ops.claimed([])))


def test_narrow_patterns_stay_narrow(project):
    ops = own(project, {"a.py": SCALE, "b.py": SCALE.replace("acme", "other")}, ["acme::*"])
    assert ops.claimed([]) == {"acme::scale"}
    assert ops.left_out == ["other::scale"]


@pytest.mark.parametrize(
    ("name", "code", "ops"),
    [
        ("b.py", "a.times.register_autograd(backward)", ["acme::scale"]),
        ("b.py", 'torch.library.register_autograd("acme::scale", backward)', ["acme::scale"]),
        ("b.py", "torch.library.register_autograd(torch.ops.acme.scale.default, backward)", ["acme::scale"]),
        ("b.py", 'lib.impl("scale", Scale.apply, "Autograd")', ["acme::scale"]),
        ("b.cc", 'TORCH_LIBRARY_IMPL(acme, Autograd, m) { m.impl("scale", f); }', ["acme::scale"]),
        ("b.py", "other.register_autograd(backward)", []),
    ],
)
def test_each_form_of_backward_is_found(project, name, code, ops):
    assert own(project, {"a.py": SCALE, name: code}).with_gradient == ops


@pytest.mark.parametrize(("state", "is_noted"), [("untested", True), ("proven", False)])
def test_a_dtype_without_a_proof_is_named(project, state, is_noted):
    results = Results(project, {"cpu": {"dtypes": ["fp32", "bf16"], "own_ops": ["*"]}})
    claims = {"add": ("fp32", "bf16")}
    results.session("cpu_fp32", result("proven"), claims=claims)
    results.session("cpu_bf16", result(state, "cpu/add/bf16"), result("reached", "cpu/relu/bf16"), claims=claims)
    judgement = results.judge()
    assert blocking(judgement) == set()
    assert any("add is not proven in bf16" in finding.message for finding in judgement.findings) is is_noted


@pytest.mark.parametrize(("state", "is_blocked"), [("proven", False), ("reached", True), ("untested", True)])
def test_a_new_op_needs_a_proof_in_one_dtype(project, state, is_blocked):
    results = Results(project, {"cpu": {"dtypes": ["fp32", "bf16"], "own_ops": ["*"]}})

    def run(ops, *more):
        claims = dict.fromkeys(ops, ("fp32", "bf16"))
        results.session("cpu_fp32", result("proven"), *more, claims=claims)
        results.session("cpu_bf16", result("proven", "cpu/add/bf16"), claims=claims)

    run(["add"])
    baseline = replace(results.judge(), baseline="main")
    run(["add", "relu"], result(state, "cpu/relu/fp32"))
    judgement = judge(results.pipeline, gather([results.out]), full=True, baseline=baseline)
    assert ("unproven_claim" in blocking(judgement)) is is_blocked


@pytest.mark.parametrize(("op", "kinds"), [("acme::late", {"unproven"}), ("vision::nms", set())])
def test_an_own_op_that_only_a_test_enters_blocks(project, op, kinds):
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "own_ops": ["*"]}})
    tests = [result("proven", "cpu/acme::scale/fp32"), result("reached", f"cpu/{op}/fp32")]
    results.session("cpu_fp32", *tests, claims={"acme::scale": ("fp32",)})
    assert blocking(results.judge()) == kinds


@pytest.mark.parametrize(("rounds", "is_noted"), [(3, True), (1, False)])
def test_the_run_says_that_it_repeats_new_tests(project, rounds, is_noted):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), jobs=(Job("suite", "test_new.py", {}, round=rounds),))
    assert any("run three times" in finding.message for finding in results.judge().findings) is is_noted


@pytest.mark.parametrize(
    ("target", "kinds"),
    [({"test": "gpu.py"}, set()), ({"test": "other.py"}, {"unproven"}), ({"op": "*"}, {"unproven"})],
)
def test_a_file_whose_ops_have_unknown_names_blocks_unless_it_is_waived(project, target, kinds):
    waiver = {**target, "fails": "unproven", "reason": "It defines no op.", "build": "*"}
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "own_ops": ["*"]}}, waivers=[waiver])
    results.session("cpu_fp32", result("proven"), claims={"add": ("fp32",)}, unread_modules={"gpu.py": "no triton"})
    assert blocking(results.judge()) == kinds


def test_a_backend_without_own_ops_does_not_hide_such_a_file(project):
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "own_ops": ["*"]}, "onednn": {"dtypes": ["fp32"]}})
    results.session("cpu_fp32", result("proven"), claims={"add": ("fp32",)}, unread_modules={"gpu.py": "no triton"})
    results.session("onednn_fp32", result("proven", "onednn/add/fp32"), claims={"add": ("fp32",)})
    assert blocking(results.judge()) == {"unproven"}


def test_a_failing_preload_names_its_module_and_the_missing_package(project, monkeypatch):
    monkeypatch.syspath_prepend(project.write("for_cards.py", "import not_installed").parent)
    with pytest.raises(UsageError, match=r"install not_installed for .*, or take for_cards out of `preload`"):
        import_all(["for_cards"], "check the path")


def test_only_a_file_with_tests_is_test_code_inside_a_package(project):
    helper = SCALE.replace("scale", "helper") + "def test_it(): ..."
    ops = own(project, {"acme/test_time_aug.py": SCALE, "acme/test_it.py": helper})
    assert ops.claimed([]) == {"acme::scale"}


def test_computed_ops_that_are_set_aside_count_once_the_package_imports_them(project):
    vendored = 'import torch\nfor name in NAMES:\n    torch.library.define(f"fla::{name}", "() -> ()")'
    ops = own(project, {"acme/__init__.py": "import third_party.fla", "third_party/fla.py": vendored})
    assert list(ops.modules_to_ask([project.path])) == ["acme"]
    assert ops.claimed(["fla::inc", "vision::nms"]) == {"fla::inc"}


def test_a_module_outside_the_import_folders_is_asked_as_part_of_its_package(project):
    ops = own(project, {"python/acme/__init__.py": "", "python/acme/ops.py": COMPUTED})
    assert list(ops.modules_to_ask([])) == ["acme.ops"]


@pytest.mark.parametrize(
    ("use", "ops", "unnamed"),
    [
        ("ACT(gelu, G);\n// ACT(old, G);", {"my_gelu", "my_gelu_grad"}, []),
        ("#define BOTH(a, b) ACT(a, G); ACT(b, G)\nBOTH(x, y);\nACT(z, G);", {"my_z", "my_z_grad"}, ["act.h"]),
        ("", set(), ["act.h"]),
    ],
)
def test_a_paddle_op_that_a_macro_defines_counts(project, use, ops, unnamed):
    macro = "#define ACT(name, fn) \\\n  PD_BUILD_OP(my_##name).SetKernelFn(fn); PD_BUILD_GRAD_OP(my_##name)"
    found = own(project, {"act.h": macro, "act.cc": use}, framework="paddle")
    assert found.claimed([]) == ops
    assert [definition.source.path.name for definition in found.unnamed(ops)] == unnamed


BRANCHES = """import torch
torch.library.custom_op(first())
if is_new:
    torch.library.custom_op(second())
else:
    torch.library.define(second())
if has_card:
    torch.library.custom_op(third())
"""


@pytest.mark.parametrize(
    ("ran", "names", "unknown"),
    [([], [], [2, 3, 3, 8]), ([2, 4], [], [8]), ([2, 4, 8], [], []), ([4], ["k::a"], [8]), ([4], ["k::a", "k::b"], [])],
)
def test_each_place_that_computes_a_name_must_run_or_have_a_name_of_its_own(project, ran, names, unknown):
    ops = own(project, {"a.py": BRANCHES}, ["*", *names])
    defining = [(str(project.path / "a.py"), line) for line in ran] + [(str(project.path / "b/a.py"), 8)]
    unnamed = ops.unnamed(ops.claimed(["k::loaded"]), defining)
    assert [definition.lines[0] for definition in unnamed] == unknown


@pytest.mark.parametrize(("opening", "closing"), [("try:", "except ImportError:"), ("if is_new:", "else:")])
def test_an_op_does_not_stand_for_a_later_one_of_its_own_branch(project, opening, closing):
    branch = "    torch.library.custom_op(first())\n    import triton\n    torch.library.custom_op(second())"
    ops = own(project, {"a.py": f"import torch\n{opening}\n{branch}\n{closing}\n    pass"})
    file = str(project.path / "a.py")
    assert len(list(ops.unnamed([], [(file, 3)]))) == 1
    assert not list(ops.unnamed([], [(file, 3), (file, 5)]))


def test_an_installed_copy_runs_in_place_of_the_source(project):
    ops = own(project, {"src/acme/__init__.py": COMPUTED})
    assert not list(ops.unnamed([], [("/env/lib/site-packages/acme/__init__.py", 2)]))


@pytest.mark.parametrize(("loaded", "missing"), [(["a.py"], ["acme::scale.out"]), (["a.py", "b.py"], []), ([], [])])
def test_preload_must_load_all_overloads_of_an_op_or_none(project, loaded, missing):
    ops = own(project, {"a.py": SCALE, "b.py": SCALE.replace("scale", "scale.out")})
    defining = [(str(project.path / name), 2) for name in loaded]
    assert [definition.overload for definition in ops.unloaded_overloads(defining)] == missing
