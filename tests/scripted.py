"""Scripted stand-ins for the vendor builds that cannot be had without the cards. They run no kernel."""

import json
import os
import sys
import textwrap

PADDLE = """
import types
def ns(**members): return types.SimpleNamespace(**members)
__version__ = "3.3.1"
version = ns(commit="scripted")
core = ns()
_C_ops = ns()
base = ns(core=core)
device = ns(synchronize=lambda *place: None, get_all_custom_device_type=list)
def set_flags(flags): pass
def set_device(name): record(device=name)
"""
TORCH = """
import types
def ns(**members): return types.SimpleNamespace(**members)
__version__ = "2.13.0"
version = ns(git_version="scripted", hip=None, cuda=None)
autograd = ns(_enable_record_function=lambda enabled: None)
ops = ns(aten=ns())
_C = ns(_dispatch_get_all_op_names=list, _dispatch_key_for_device=str)
_C._dispatch_has_kernel_for_dispatch_key = lambda name, key: False
"""
CARD_KERNEL = """
float32 = "float32"
def tensor(values, **where): return values[0]
to_tensor = tensor
def add(left, right): return ns(item=lambda: left + right)
"""
"""The one kernel that the runners of cards try before any test. Add it to a framework's `source`."""
RECORD = """
import json, os
def record(**facts):
    with open({log!r}, "a") as log:
        print(json.dumps({{**facts, "env": dict(os.environ)}}), file=log)
"""


class Scripted:
    """A project whose one backend runs on a fake host, with a framework that is `source` added to a bare one."""

    def __init__(self, project, fake_host, backend, source, framework="paddle", **config):
        self._log = project.path / "calls.jsonl"
        base = RECORD.format(log=str(self._log)) + (PADDLE if framework == "paddle" else TORCH)
        project.write(f"scripted/{framework}/__init__.py", base + textwrap.dedent(source))
        project.env = {**fake_host.env, "PATH": fake_host.env["PATH"] + os.pathsep + os.environ["PATH"]}
        env = {"PYTHONPATH": project.path / "scripted", **config.pop("env", {})}
        backends = {backend: {"dtypes": ["fp32", "bf16"], "python": sys.executable, "env": env, **config}}
        project.pipeline(backends, framework=framework, gate={"evidence": "none"})

    @property
    def calls(self):
        """What the framework passed to `record`, each with its process's environment."""
        if not self._log.exists():
            return []
        return [json.loads(line) for line in self._log.read_text().splitlines()]
