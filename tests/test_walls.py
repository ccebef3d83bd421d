"""The walls that import-linter cannot keep. Its own are in pyproject.toml."""

import ast
import re
import sys

import pytest

from harness import ROOT

CORE = ROOT / "src" / "opgate"
VENDOR_WORDS = re.compile(
    r"xpu|kunlun|\bkl[123]\b|dcu|hygon|rocm|\bhip|miopen|gfx\d|nvidia|cuda|cudnn|cublas|onednn|mkldnn|dnnl|_VISIBLE_DEVICES",
    re.IGNORECASE,
)
ONEDNN = {"onednn", "mkldnn", "dnnl"}
# Where the core has to name a vendor, and with which words.
MAY_NAME = {
    "catalog/ops/*.py": ONEDNN,  # the modes and samples that oneDNN's kernels decline
    "worker/paddle/*.h": ONEDNN,  # Paddle's tensors can be in oneDNN's layout
    "worker/paddle/modes.py": ONEDNN,
    "worker/paddle/arguments.py": {"cudnn", *ONEDNN},  # the attributes of its ops
    "worker/paddle/runner.py": {"cuda", *ONEDNN},  # Paddle's own functions and switches
    "worker/paddle/live.py": {"cublas", "cudnn", *ONEDNN},  # Paddle's switches for TF32, and its layouts
    "worker/paddle/watcher.cc": ONEDNN,
    "worker/torch/live.py": {"cuda", "cudnn"},  # torch's switches for TF32
    # The rest hold names of the frameworks' own ops.
    "catalog/ops/vendor_kernels.py": {"cudnn", "miopen"},
    "worker/*/recorder.cc": ONEDNN,
    "worker/*/traits.py": {"cudnn", "miopen", *ONEDNN},
    "worker/torch/guesses.py": {"cudnn", "miopen", "hip", *ONEDNN},
    "worker/torch/registry.py": ONEDNN,
}
LENT = [
    CORE / "__init__.py",
    *(path for part in ("model", "engine", "catalog", "worker") for path in (CORE / part).rglob("*.py")),
    *(path for name in ("__init__", "runner*") for path in ROOT.glob(f"plugins/*/src/*/{name}.py")),
]
MAY_IMPORT = {*sys.stdlib_module_names, "numpy", "paddle", "torch", "pytest", "_pytest"}
LENT_MODULES = re.compile(r"opgate\.(model|engine|catalog|worker)\b|opgate_\w+\.runner")


def vendor_words(path, text):
    allowed = {word for pattern, words in MAY_NAME.items() if path.match(pattern) for word in words}
    return {word.lower() for word in VENDOR_WORDS.findall(text)} - allowed


def foreign_imports(source):
    names = []
    for node in ast.walk(ast.parse(source, feature_version=(3, 10))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append(node.module)
    return [name for name in names if name.partition(".")[0] not in MAY_IMPORT and not LENT_MODULES.match(name)]


def test_the_core_names_no_vendor():
    sources = [path for path in CORE.rglob("*") if path.suffix in (".py", ".cc", ".h")]
    assert {str(path): words for path in sources if (words := vendor_words(path, path.read_text()))} == {}


def test_a_vendors_name_is_seen_outside_the_places_that_may_hold_it():
    text = "if backend in ('cuda', 'onednn')"
    assert vendor_words(CORE / "gate/cells.py", text) == {"cuda", "onednn"}
    assert vendor_words(CORE / "worker/paddle/layout.h", text) == {"cuda"}


def test_lent_code_imports_only_what_a_frozen_image_has():
    assert {str(path): names for path in LENT if (names := foreign_imports(path.read_text()))} == {}
    assert foreign_imports("import yaml\nfrom opgate.plugin import Host") == ["yaml", "opgate.plugin"]


@pytest.mark.parametrize("module", ["opgate.cli.ci", "opgate.nox"])
def test_the_controller_loads_no_worker_code_even_through_plugins(project, module):
    script = f"import sys, {module}; from opgate.plugin import loader; [*map(loader.load, loader.installed())]"
    ran = project.run(sys.executable, "-c", f"{script}; print(*sys.modules)")
    assert ran.code == 0, ran.err
    assert {"numpy", "opgate.worker", "opgate.catalog", "opgate.engine"}.isdisjoint(ran.out.split())
