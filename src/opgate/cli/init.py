"""`opgate init`."""

from argparse import Namespace
from pathlib import Path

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
WAIVERS = Path(__file__).with_name("init_waivers.yaml")
NOXFILE = """\
import opgate.nox

opgate.nox.register("pipelines/default.yaml")
"""


def main(arguments: Namespace) -> int:
    """Write a pipeline, its waivers and a noxfile. A file that exists is kept."""
    pipeline = arguments.folder / DEFAULT_PIPELINE
    contents = {
        pipeline: PIPELINE,
        pipeline.with_name("waivers.yaml"): WAIVERS.read_text(),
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
