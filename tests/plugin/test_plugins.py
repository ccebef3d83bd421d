import pytest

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
