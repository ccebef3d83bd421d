"""What Paddle's oneDNN tests prove under opgate, and what that costs. Give it a Paddle checkout.

Two of the early-2025 files have other outcomes under opgate than under plain pytest. Plain pytest dies in
`test_flatten_mkldnn_op.py`, and the one failure of `test_fused_vit_attention.py` has another name.
"""

import argparse
import json
import os
import random
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from measure import ROOT, TOOLS, compare, cost
from opgate.junit.read import Report
from opgate.model.proof import CORRUPTIONS
from opgate.pipeline.load import load_pipeline
from opgate.run.backend.runtime import BackendRuntime

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", type=Path)
parser.add_argument("only", nargs="?", choices=["proof"], help="leave out the comparison with plain pytest")
parser.add_argument("--sample", type=int, help="draw so many files, with the seed 0")
parser.add_argument("--python", help="an interpreter that holds Paddle and what the tests import")
options = parser.parse_args()
source = options.source.absolute()
os.environ["OPGATE_SOURCE"] = str(source)
pipeline = load_pipeline(ROOT / "pipelines/paddle.yaml")
python = options.python or BackendRuntime(pipeline, "onednn").python
folders = [str(pipeline.folders.locate(each)) for each in pipeline.suite("mkldnn").pythonpath]
# The others download a model, or only start more interpreters.
files = [each for each in sorted(source.glob("test/*dnn/test_*.py")) if not each.match("test_flags_*")]
files = [each for each in files if not each.match("test_onnx_*")]
if options.sample:
    files = sorted(random.Random(0).sample(files, options.sample))


def plain(file, report):
    env = {"PYTHONPATH": os.pathsep.join(folders), "OMP_NUM_THREADS": "1"}
    arguments = [file, "-p", "no:cacheprovider", "--tb=native", f"--junitxml={report}"]
    return cost(python, "-m", "pytest", *arguments, cwd=source, env=env, ok=range(-64, 256)).cpu


def opgate(folder, chosen, evidence):
    config = yaml.safe_load(pipeline.path.read_text())
    suite = {**config["suites"]["mkldnn"], "pythonpath": folders}
    suite["paths"] = [str(each.relative_to(source)) for each in chosen]
    config |= {"backends": {"onednn": config["backends"]["onednn"]}, "suites": {"mkldnn": suite}}
    (folder / "pipeline.yaml").write_text(yaml.safe_dump({**config, "gate": {"evidence": evidence}}))
    arguments = ["--pipeline", folder / "pipeline.yaml", "--out", folder, "--python", python]
    return cost(TOOLS / "opgate", "run", "onednn", *arguments, ok=(0, 1))


def outcomes(results):
    """By class and test. pytest writes two cases for a test whose teardown fails too."""
    found = {}
    for result in results:
        name = tuple(result.test.replace("::", ".").split(".")[-2:]) if result.test.count("::") else ()
        name = () if name[-1:] == ("py",) else name  # the file itself
        found[name] = "failed" if result.failed or found.get(name) == "failed" else result.outcome.value
    return found


def print_proof(folder):
    cells = json.loads((folder / "gate.json").read_text())["cells"]
    reached = [cell for cell in cells if cell["state"] == "reached"]
    proven = [cell for cell in cells if cell["state"] == "proven"]
    print(f"{len(proven)} kernels are proven, of {len(proven) + len(reached)} that a passing test enters")
    for corruption in CORRUPTIONS:
        print(f"{sum(corruption in cell['survives'] for cell in reached)} survive {corruption}")
    print(f"{sum(not cell['survives'] for cell in reached)} could not be corrupted")


def compare_with_pytest(folder, reached):
    """`folder` holds the results of all the files, and `reached` is their cost without proof."""
    ours = list(Report(folder / "junit.xml"))
    seconds = {file: plain(file, folder / f"{file.stem}.report") for file in files}
    same = 0
    for file in files:
        mine = outcomes(each for each in ours if f"/{file.name}" in each.test)
        report = folder / f"{file.stem}.report"
        theirs = outcomes(Report(report)) if report.exists() else {}
        if mine == theirs:
            same += 1
        else:
            print(
                f"{file.name}: opgate {dict(Counter(mine.values()))}, pytest {dict(Counter(theirs.values())) or 'died'}"
            )
    print(f"{same} of {len(files)} files have the same outcome for every test")
    # Isolation is all that opgate can save, so the files in which the tests themselves take least are shown apart.
    lightest = sorted(files, key=seconds.get)
    for chosen in (lightest[:20], lightest[:30], files):
        cpu = (reached if chosen is files else opgate(folder, chosen, "reached")).cpu
        compare(f"{len(chosen)} files, reached, CPU", cpu, "an interpreter for each", sum(map(seconds.get, chosen)))


with TemporaryDirectory() as name:
    folder = Path(name)
    opgate(folder, files[:1], "reached")  # compiles the witness
    reached = opgate(folder, files, "reached")
    proven = opgate(folder, files, "proven")
    print_proof(folder)
    compare(f"{len(files)} files, proven, CPU", proven.cpu, "reached", reached.cpu)
    if not options.only:
        compare_with_pytest(folder, reached)
