"""The default pipeline with `samples: deep`, against the same with its own samples."""

from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from measure import ROOT, TOOLS, compare, cost

with TemporaryDirectory() as name:
    folder = Path(name)
    config = yaml.safe_load((ROOT / "pipelines/default.yaml").read_text())
    config["waivers"] = [str(ROOT / "pipelines" / file) for file in ("waivers.yaml", "nightly-waivers.yaml")]
    del config["gate"]["coverage"]

    def seconds(samples, *words):
        config["suites"]["catalog"]["samples"] = samples
        (folder / "pipeline.yaml").write_text(yaml.safe_dump(config))
        return cost(TOOLS / "opgate", *words, "--pipeline", folder / "pipeline.yaml", "--out", folder / "out").wall

    seconds("all", "run", "cpu_fp32", "--op", "abs")  # installs Paddle and compiles the witness
    compare("deep", seconds("deep", "ci"), "all", seconds("all", "ci"))
