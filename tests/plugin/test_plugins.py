import re
import sys

import pytest

from harness import ROOT
from opgate.plugin.kit import Conformance

DETECT = "from opgate.plugin import *\n@hookimpl\ndef opgate_detect(): return Detection.absent('none')\n"
RUNNER = "def opgate_runner(): pass\n"


class TestOneDnn(Conformance):
    backend = "onednn"

    def equip(self, host):
        host.file("/proc/cpuinfo", "flags: sse4_1 avx avx2")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import no_such_sdk", "No module named 'no_such_sdk'"),
        (f"{DETECT}@hookimpl\ndef opgate_runer(): pass", "unknown hook 'opgate_runer'; did you mean 'opgate_runner'?"),
        (DETECT + RUNNER, "opgate_runner lacks the @hookimpl decorator"),
        (DETECT.replace("Detection.absent('none')", "1 / 0") + "@hookimpl\n" + RUNNER, "ZeroDivisionError"),
    ],
    ids=["import", "misspelt", "undecorated", "raises"],
)
def test_a_broken_plugin_is_named_and_the_others_still_load(project, source, complaint):
    project.plugin(source)
    backends = project.opgate("detect", "--json").json["backends"]
    assert backends["acme"]["status"] == "unusable"
    assert backends["cpu"]["status"] == "usable"
    assert complaint in backends["acme"]["reason"]
    assert "acme" in backends["acme"]["reason"]


def test_beside_a_broken_plugin_the_others_run_and_the_verdict_is_incomplete(project, paddle):
    project.plugin("import no_such_sdk")
    project.pipeline({"acme": {"dtypes": ["fp32"]}, "cpu": {"dtypes": ["int32"], "ops": ["tril"], "python": paddle}})
    ran = project.opgate("ci", "--json")
    assert ran.code == 3
    assert ran.blocking == {"unusable"}
    assert ran.states == {"cpu/tril/int32": "proven"}


def test_a_site_can_teach_a_plugin_without_forking_it(project):
    source = "from opgate.plugin import *\n@hookimpl\ndef opgate_example_dtypes(arch): return (DType.FP16,)"
    project.plugin(source, "site", "opgate.backends.example")
    found = project.opgate("detect", "--json", OPGATE_EXAMPLE_CARDS=1).json["backends"]["example"]
    assert found["devices"][0]["dtypes"] == ["fp16"]


def test_the_backend_of_the_docs_page_is_gated(project, paddle, fake_host):
    page = (ROOT / "docs/plugins.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        project.write(name, text)
    install = ["pip", "--python", sys.executable, "install", "--no-deps", "--target", "site", "./opgate-acme"]
    assert project.run(paddle, "-m", *install).code == 0
    project.write("noxfile.py", "import opgate.nox\nopgate.nox.register()")
    project.env["PYTHONPATH"] = str(project.path / "site")
    kit = project.run(sys.executable, "-m", "pytest", "opgate-acme")
    assert kit.code == 0, kit.out
    assert "skipped" not in kit.out
    assert "acme_bf16" in project.nox("-l").out

    # The example device stands in for Acme's build of Paddle.
    project.write(
        "site/sitecustomize.py",
        """
        import os
        os.environ["EXAMPLE_VISIBLE_DEVICES"] = os.environ.get("ACME_VISIBLE_DEVICES", "")
        """,
    )
    plugin = project.path / "site/opgate_acme.py"
    plugin.write_text(plugin.read_text().replace('"acme"}', '"example"}, prepare="opgate_example.runner:prepare"'))
    fake_host.file("/dev/acme0")
    fake_host.pci("0000:01:00.0", vendor=0xAC3E)
    fake_host.tool("acme-smi", "0 Rocket gen2 16384\n")
    project.env |= {"OPGATE_SYSROOT": str(fake_host.root), "PATH": fake_host.env["PATH"] + ":/usr/bin:/bin"}
    ran = project.opgate("run", "acme_bf16", "--python", paddle, "--test", "*-matrix-eager]", "--json")
    assert ran.code == 0, ran.err
    assert ran.states == {"acme/silu/bf16": "proven"}
