"""`opgate plan` against `nox -l` on a trivial noxfile, and what a second `pipelines/ci.sh` sets up."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import ROOT, TOOLS, compare, cost, medians

with TemporaryDirectory() as folder:
    Path(folder, "noxfile.py").write_text("import nox\n@nox.session\ndef one(session): pass\n")
    ours, peer = medians(
        lambda: cost(TOOLS / "opgate", "plan").wall, lambda: cost(TOOLS / "nox", "-l", cwd=folder).wall
    )
compare("opgate plan", ours, "nox -l", peer)


def set_up():
    folders = [
        ROOT / ".opgate" / "controller",
        *(Path(os.environ["OPGATE_HOME"], each) for each in ("envs", "witness")),
    ]
    paths = (path for folder in folders for path in folder.rglob("*") if path.suffix not in (".pyc", ".lock"))
    return {(path, path.stat().st_mtime_ns) for path in paths if path.is_file()}


cost(ROOT / "pipelines/ci.sh")
before = set_up()
second = cost(ROOT / "pipelines/ci.sh")
print(f"second ci.sh: {second.wall:.1f} s, {len(set_up() - before)} of {len(before)} files installed or compiled anew")
