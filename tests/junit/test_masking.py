"""Nothing that opgate writes holds a secret. The reports are synthetic."""

import base64
import json
import sys
import zlib
from xml.sax.saxutils import escape

import pytest
import yaml

from bare import bare_suite
from opgate.junit import masking
from opgate.junit.merge import merge
from opgate.junit.read import Report
from opgate.model.secrets import secrets_in

SECRET = "fakeZqxAbCdEfGhIjKlMnOp"
EVERYWHERE = """<testsuites name="{0}"><?tool {0}?>
<testsuite name="outer {0}" hostname="{0}">{0}<testsuite name="inner">
  <properties><property name="{0}" value="{0}"/></properties>
  <testcase classname="{0}" name="passes[{0}]"/>{0}
  <testcase classname="c" name="fails[{0}]">
    <failure message="denied for {0}" type="{0}"><![CDATA[{0}]]></failure>{0}<system-out>{0}</system-out>
  </testcase>
  <testcase classname="c" name="skips"><skipped message="{0}"/></testcase>
  <testcase classname="c" name="flakes"><flakyFailure><stackTrace>{0}</stackTrace></flakyFailure></testcase>
</testsuite><system-err>{0}</system-err></testsuite></testsuites>"""


def unpacked(value):
    """Yield what the packed lists of ids in gate.json hold."""
    for packed in value["passed"].values():
        yield zlib.decompress(base64.b64decode(packed))


def files_holding(secret, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path.name for path in files if secret.encode() in path.read_bytes()]


@pytest.fixture
def with_secret(monkeypatch):
    return lambda value: monkeypatch.setattr(masking, "own_secrets", lambda: secrets_in({"MY_TOKEN": value}))


def test_nothing_made_from_a_report_holds_a_secret(project):
    project.env["DEPLOY_TOKEN"] = SECRET
    project.write("report.xml", EVERYWHERE.format(SECRET))
    runs = [
        project.opgate("merge", "report.xml", "-o", "made/merged.xml"),
        project.opgate("gate", "report.xml", "--ci-junit", "--out", "made/gate", "--json", "-v"),
        project.opgate("history", "add", "made/gate", "--db", "made/history.db"),
    ]
    assert [ran.code for ran in runs] == [0, 1, 0]
    assert files_holding(SECRET, project.path / "made") == []
    assert SECRET not in "".join(ran.out + ran.err for ran in runs)
    assert b"passes[***]" in b"".join(unpacked(runs[1].json))


def test_a_baseline_matches_after_the_secret_has_changed(project):
    project.write("report.xml", EVERYWHERE.format(SECRET))
    project.opgate("gate", "report.xml", "--out", "baseline", DEPLOY_TOKEN=SECRET)
    project.write("report.xml", EVERYWHERE.format(SECRET[::-1]))
    ran = project.opgate("gate", "report.xml", "--baseline", "baseline", "--json", DEPLOY_TOKEN=SECRET[::-1])
    assert ran.code == 0
    assert ran.findings("lost_test") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "ascii"])
@pytest.mark.parametrize("secret", ['a&b<c>"d', "pässwörter-über", "one\ttwo&amp;three"])
def test_a_secret_is_masked_however_the_report_encodes_it(tmp_path, with_secret, encoding, secret):
    with_secret(secret)
    written = escape(secret, {'"': "&quot;", "\t": "&#9;"})
    cases = f'<testcase name="{written}"/><testcase name="b"><failure>{written}</failure></testcase>'
    (tmp_path / "a.xml").write_bytes(f"<testsuite>{cases}</testsuite>".encode(encoding, "xmlcharrefreplace"))
    first, second = Report(tmp_path / "a.xml")
    assert first.test.endswith("***")
    assert second.detail == "***"


def test_a_suite_larger_than_a_block_is_masked_throughout(tmp_path, with_secret):
    with_secret(SECRET)
    log = f"<system-out>{'x' * 400_000} {SECRET}</system-out>"
    cases = "".join(f'<testcase name="t{number}">{log}</testcase>{SECRET}' for number in range(12))
    (tmp_path / "a.xml").write_text(f'<testsuite name="{SECRET}">{cases}</testsuite>')
    assert merge([tmp_path / "a.xml"], tmp_path / "made/merged.xml").passed == 12
    assert files_holding(SECRET, tmp_path / "made") == []


@pytest.mark.parametrize("password", ["passed", "opgate", "failure"])
def test_a_password_that_is_a_common_word_changes_no_outcome(tmp_path, with_secret, password):
    with_secret(password)
    flaky = '<properties><property name="opgate.flaky" value="yes"/></properties>'
    cases = f'<testcase name="a" status="passed">{flaky}</testcase><testcase name="b" status="failure"/>'
    (tmp_path / "a.xml").write_text(f"<testsuite>{cases}</testsuite>")
    merge([tmp_path / "a.xml"], tmp_path / "merged.xml")
    results = [(result.outcome, result.evidence.flaky) for result in Report(tmp_path / "merged.xml")]
    assert results == [("passed", "yes"), ("failed", "")]


LEAKY_TESTS = """
import os, pytest
ALL = " ".join(value for value in os.environ.values() if "fake" in value)

@pytest.mark.parametrize("word", ALL.split())
def test_passes(word): pass
def test_fails(): print(ALL); raise OSError(ALL)
def test_skips(): pytest.skip(ALL)
def test_records(record_property): record_property("all", ALL)
def test_crashes(): os.write(2, ALL.encode()); os.abort()
"""
REFUSING_PLUGIN = """
from opgate.plugin import Detection, hookimpl

@hookimpl
def opgate_detect(host):
    return Detection.unusable("the driver refused " + host.env["LICENCE_KEY"])

@hookimpl
def opgate_runner():
    return None
"""
LEAKY_COMMAND = """
import os, sys
open(sys.argv[1], "w").write({!r}.format(" ".join(value for value in os.environ.values() if "fake" in value)))
sys.exit(" ".join(sys.argv) + str(os.environ))
"""


def test_nothing_that_a_run_writes_holds_a_secret_of_the_job_or_the_pipeline(project):
    places = ("Job", "Suite", "Backend", "Variant", "Link")
    secrets = {place: f"fake{place * 3}" for place in places}  # no two share a long part
    bare_suite(project, env={"SUITE_TOKEN": secrets["Suite"]}, waivers=[])
    project.env["JOB_TOKEN"] = secrets["Job"]
    project.write("tests/test_leaks.py", LEAKY_TESTS)
    project.write("tests/test_import.py", "import os\nraise OSError(os.environ['SUITE_TOKEN'])")
    project.write("leak.py", LEAKY_COMMAND.format(EVERYWHERE))
    pipeline = yaml.safe_load((project.path / "pipelines/default.yaml").read_text())
    backend = pipeline["backends"]["cpu"]
    backend["env"]["HUB_PASSWORD"] = secrets["Backend"]
    backend["variants"] = {"other": {"env": {"API_KEY": secrets["Variant"]}}}
    url = f"https://user:{secrets['Link']}@example.invalid/"
    pipeline["suites"]["cpp"] = {"kind": "command", "cwd": "..", "run": [sys.executable, "leak.py", "{junit}", url]}
    pipeline["history"] = "../made/history.db"
    project.write("pipelines/default.yaml", pipeline)

    runs = [project.opgate("ci", "-v", "-j", "1", "--json", GITHUB_STEP_SUMMARY="step.md")]
    assert {"test_fails", "test_crashes"} <= runs[0].named("failure")
    runs += [project.opgate(*words) for words in (["waive", "--reason", "Known."], ["export", "github"], ["plan"])]
    assert [ran.code for ran in runs] == [1, 0, 0, 0]

    printed = "".join(ran.out + ran.err for ran in runs) + (project.path / "step.md").read_text()
    printed += b"".join(unpacked(json.loads((project.out / "gate.json").read_text()))).decode()
    for place, secret in secrets.items():
        assert secret not in printed, place
        assert files_holding(secret, project.out, project.path / "made") == [], place


def test_the_reason_why_a_session_cannot_start_holds_no_secret(project):
    project.plugin(REFUSING_PLUGIN, "card")
    backend = {"dtypes": ["fp32"], "env": {"LICENCE_KEY": SECRET}, "install": [f"https://u:{SECRET}@example.invalid/a"]}
    project.pipeline({"card": backend})
    ran = project.opgate("ci", "-v", "--json")
    assert "refused ***" in ran.out
    assert SECRET not in ran.out + ran.err
    assert files_holding(SECRET, project.out) == []
