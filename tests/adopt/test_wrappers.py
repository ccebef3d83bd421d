"""An op counts however the project wraps torch's functions that define it."""

import textwrap
from pathlib import Path

import pytest

from opgate.run.project.ops import find_definitions
from opgate.run.project.sources import Source

DECORATOR = """
NS = "acme"
def op(name, mutates=()):
    def decorate(function):
        qualified = f"{NS}::{name}"
        return torch.library.custom_op(qualified, mutates_args=mutates)(function)
    return decorate
"""
DIRECT = """
shared = torch.library.Library("acme", "FRAGMENT")
def register(op_name, function, target=None):
    chosen = target or shared
    chosen.define(op_name + torch.library.infer_schema(function, mutates_args=()))
"""
BY_FUNCTION = """
def op(function):
    return torch.library.custom_op("acme::" + function.__name__, function, mutates_args=())
"""
ALIAS = """
if torch.__version__ >= "2.4":
    op = torch.library.custom_op
else:
    def op(name, **_): ...
"""
CLASSES = """
class Kernel:
    def __init__(self, name):
        torch.library.define(f"acme::{name}", "() -> ()")

class Registry:
    def add(self, name):
        torch.library.define(f"acme::{name}", "() -> ()")

registry = Registry()
"""
DEFINED = {
    "decorator": (DECORATOR, 'from .base import op\n@op("shift")\ndef f(x): ...', ["acme::shift"]),
    "keyword": (DECORATOR, 'from acme import op as o\no(name="shift_")(f)', ["acme::shift"]),
    "attribute": (DECORATOR, 'import acme.base as b\nb.op("shift")(f)', ["acme::shift"]),
    "star": (DECORATOR, 'from .base import *\nop("shift")(f)', ["acme::shift"]),
    "loop": (DECORATOR, "from .base import (\n  op,\n)\nfor name in NAMES: op(name)(f)", ["acme::*"]),
    "passed on": (DECORATOR, "from .base import op\nlist(map(op, NAMES))", ["acme::*"]),
    "two deep": (DECORATOR, 'from .base import op\ndef both(n): op(n + "_fwd")\nboth("a")', ["acme::a_fwd"]),
    "lazy": (DECORATOR, 'from .base import op\ndef later(): op("shift")(f)', ["acme::shift"]),
    "factory": (DECORATOR + "made = op(name())", "from .base import made\n@made\ndef f(x): ...", ["acme::*"]),
    "just in time": (DECORATOR, "from .base import op\ndef get(uri):\n  @op(uri)\n  def f(x): ...", ["acme::*"]),
    "per group": (DIRECT, 'from .base import register\ndef on(group): register(f"sum_{group}", f)', ["*::sum_*"]),
    "table": (DIRECT, "from .base import register\ndef on(kind):\n  for n in OPS[kind]: register(n, f)", ["*::*"]),
    "newer Python": (DECORATOR, "from .base import op\nprint 'new'", ["*::*"]),
    "direct": (DIRECT, 'from acme.base import register\nregister(op_name="rms", function=f)', ["*::rms*"]),
    "function's name": (BY_FUNCTION, "from .base import op\n@op\ndef f(x): ...", ["acme::*"]),
    "alias": (ALIAS, 'from .base import op\n@op("k::attn")\ndef f(x): ...', ["k::attn"]),
    "partial": ("op = partial(torch.library.custom_op, tags=())", 'from .base import op\nop("k::f")', ["k::f"]),
    "getattr": ('op = getattr(torch.library, "custom_op", None)', 'from .base import op\nop("k::f")', ["k::f"]),
    "re-export": ("from torch.library import custom_op as op", 'op("k::f", mutates_args=())', ["k::f"]),
    "constructor": (CLASSES, 'from .base import Kernel\nKernel("f")', ["acme::*"]),
    "method": (CLASSES, 'from .base import registry\nregistry.add("f")', ["acme::*"]),
    "of a library": ("", 'from vllm.utils import direct_register_custom_op as r\nr("f", f)', ["*::*"]),
    "inferred schema": ("", 'from .base import lib\nlib.define("neg" + schema(f))', ["*::neg*"]),
    "format": ("", 'import torch\nq = "acme::{}".format(n)\ntorch.library.define(q, "() -> ()")', ["*::*"]),
    "reassigned": ("", 'from torch.library import define\nn = "k::a"\ndefine(n)\nn = "k::b"\ndefine(n)', ["*::*"] * 2),
}
NOT_DEFINED = {
    "a local variable": "from .base import op\ndef f(ops):\n    for op in ops: op('x')",
    "another package's name": "from other import op\nop('x')",
    "another module's name": "from .fakes import op\nop('x')",
    "a condition": "from .base import op\nif op is not None: ...",
    "a test of the version": 'import torch\nHAS = hasattr(torch.library, "custom_op")\nprint(HAS)',
    "an unused alias": "import torch\nmaybe = torch.library.triton_op",
    "a method of a model": "class A:\n    def f(self, x): return self.custom_op(x)",
    "a function that only has the name": 'from acme.base import register_custom_op\nregister_custom_op("k::f")',
    "a probe": 'import torch\ndef has(): return getattr(torch.library, "triton_op", None) is not None',
    "a builder": 'lib = Builder()\nlib.define("BLOCK", 64)',
    "another define": "options.define('port', default=80)",
}


def definitions(base, user):
    texts = {"acme/base.py": "import torch\n" + textwrap.dedent(base), "acme/user.py": user}
    texts["acme/fakes.py"] = "import torch\ndef op(name): return torch.library.register_fake(name)"
    found = find_definitions([Source(Path(name), text) for name, text in texts.items()])
    return [definition for definition in found if definition.source.path.name == "user.py"]


@pytest.mark.parametrize(("base", "user", "names"), DEFINED.values(), ids=DEFINED)
def test_the_module_that_uses_a_wrapper_defines_the_op(base, user, names):
    found = definitions(base, user)
    assert [definition.name for definition in found] == names
    assert all(definition.is_computed == ("*" in definition.name) for definition in found)


@pytest.mark.parametrize("user", NOT_DEFINED.values(), ids=NOT_DEFINED)
def test_other_code_defines_no_op(user):
    assert definitions(DECORATOR, user) == []


def test_a_wrapper_that_is_used_is_no_op_itself():
    source = Source(Path("acme.py"), f'import torch\n{DECORATOR}\n@op("shift")\ndef f(x): ...\nf.register_autograd(g)')
    [definition] = find_definitions([source])
    assert (definition.name, definition.has_gradient) == ("acme::shift", True)


def test_calling_an_op_defines_none():
    assert definitions(BY_FUNCTION + "scale = op(f)", "from .base import scale\nscale(x)\nf = scale") == []


def test_an_unused_helper_needs_no_op():
    [definition] = find_definitions([Source(Path("acme.py"), f"import torch\n{DECORATOR}")])
    assert (definition.name, definition.is_computed) == ("acme::*", False)


def test_a_method_of_another_class_defines_no_op():
    assert definitions(CLASSES + "models = Models()", 'from .base import models\nmodels.add("llama")') == []


def test_wrappers_that_only_use_each_other_keep_their_op():
    user = "from .base import op\ndef get(uri):\n  op(uri + '_run')(f)\n  run(uri)\ndef run(x): get(x.dtype)"
    assert any(definition.is_computed for definition in definitions(DECORATOR, user))


@pytest.mark.parametrize("use", ["", "def run(x): BUILDERS[x.kind](x)"])
def test_a_factory_that_is_kept_in_a_table_keeps_its_op(use):
    user = f"from .base import op\ndef build(uri): op(uri + '_run')(f)\nBUILDERS = dict(page=build)\n{use}"
    assert any(definition.is_computed for definition in definitions(DECORATOR, user))
