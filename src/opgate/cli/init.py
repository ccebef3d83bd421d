"""`opgate init`."""

from argparse import Namespace

from opgate.model import UsageError
from opgate.pipeline.load import DEFAULT_PIPELINE

PIPELINE = """\
version: 1
framework: paddle
backends:
  # `opgate detect` lists the backends that are installed.
  cpu:
    dtypes: [fp32]
    install: [paddlepaddle==3.3.1]   # or a wheel that you built, or `python: PATH`
suites:
  catalog: {kind: catalog, samples: ordinary}
gate:
  require: [cpu]
  coverage: 0   # percent of the claims; raise it as they are proven
waivers: waivers.yaml
"""
WAIVERS = """\
# Known failures. Each needs a reason and an end: a date (`until`) or a framework version (`build`).
- backend: cpu
  op: fused_elementwise_*
  test: "*-relu-*"
  fails: "mismatch: output 0: wrong value"
  reason: The CPU's fused elementwise kernels ignore the activation.
  build: 3.3.1

- backend: cpu
  op: set_value_with_scalar_grad
  test: "*static]"
  fails: "mismatch: gradient of input 0: wrong value"
  reason: In a static graph, the gradient flows into the overwritten elements too.
  build: 3.3.1

- backend: cpu
  op: shuffle_channel_grad
  fails: "mismatch: gradient of input 0: wrong value"
  reason: It does not invert the shuffle.
  build: 3.3.1
"""
NOXFILE = """\
import opgate.nox

opgate.nox.register("pipelines/default.yaml")
"""


def main(arguments: Namespace) -> int:
    """Write a pipeline, its waivers and a noxfile. A file that exists is kept."""
    pipeline = arguments.folder / DEFAULT_PIPELINE
    contents = {
        pipeline: PIPELINE,
        pipeline.with_name("waivers.yaml"): WAIVERS,
        arguments.folder / "noxfile.py": NOXFILE,
    }
    if pipeline.exists():
        raise UsageError(f"{pipeline} exists; edit it, or name another folder")
    pipeline.parent.mkdir(parents=True, exist_ok=True)
    for path, text in contents.items():
        if path.exists():
            print(f"kept {path}; add these lines to it:\n\n{text}" if text is NOXFILE else f"kept {path}")
        else:
            path.write_text(text, encoding="utf-8")
            print(f"wrote {path}")
    print("next: opgate ci")
    return 0
