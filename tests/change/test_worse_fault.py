"""oneDNN's subtract_grad gives dy the wrong sign. Neither excuse for that covers an abort."""

import pytest

from harness import ROOT

ABORTING_PADDLE = """
import importlib.util, os, sys

class Patcher:
    def find_spec(self, name, *_):
        if name != "paddle":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        load = spec.loader.exec_module

        def load_and_patch(paddle):
            load(paddle)
            run = paddle.static.Executor.run

            def aborting(self, program=None, *arguments, **keywords):
                if "subtract_grad" in str(program):
                    os.abort()
                return run(self, program, *arguments, **keywords)

            paddle.static.Executor.run = aborting

        spec.loader.exec_module = load_and_patch
        return spec

if os.environ.get("ABORT"):
    sys.meta_path.insert(0, Patcher())
"""


@pytest.mark.parametrize(("excuse", "kind"), [("waivers", "failure"), ("baseline", "new_failure")])
def test_an_abort_blocks_where_a_wrong_sign_is_excused(project, paddle, excuse, kind):
    patch = project.write("patch/sitecustomize.py", ABORTING_PADDLE).parent
    backend = {"dtypes": ["fp32"], "ops": ["subtract_grad"], "python": paddle, "env": {"PYTHONPATH": patch}}
    waivers = (ROOT / "pipelines/waivers.yaml").read_text() if excuse == "waivers" else None
    project.pipeline({"onednn": backend}, waivers)
    project.opgate("ci", "--out", "main")
    flags = ["--baseline", "main"] if excuse == "baseline" else []
    assert project.opgate("ci", *flags).code == 0

    ran = project.opgate("ci", "--json", *flags, ABORT=1)
    messages = " ".join(finding["message"] for finding in ran.findings(kind) if finding["blocking"])
    assert ran.code == 1
    assert "crash: killed by SIGABRT" in messages
    assert "gradient of input 1: wrong value" in messages
