"""Accelerator sessions on a host that has no card."""

import json

import pytest

from opgate.junit.read import Report


@pytest.fixture(params=["xpu", "dcu", "cuda"])
def backend(request, project, paddle, fake_host):
    # Installing the vendor's build would fail.
    card = {"dtypes": ["bf16"], "ops": ["silu*", "stack*"], "install": ["./no-such-build.whl"]}
    project.backends = {"cpu": {"dtypes": ["fp32"], "ops": ["tril"], "python": paddle}, request.param: card}
    project.pipeline(project.backends, suites={"catalog": {"kind": "catalog", "samples": "ordinary"}})
    project.env["OPGATE_SYSROOT"] = str(fake_host.root)
    return request.param


def test_it_is_skipped_on_a_laptop_and_fails_where_it_is_needed(project, backend):
    session = f"{backend}_bf16"
    skipped = project.nox("-s", session)
    assert skipped.code == 0
    assert "skipped" in skipped.err
    assert f"nox -s {session} -- --rehearse" in skipped.err
    assert project.opgate("detect", "--json").json["backends"][backend]["reason"] in skipped.err
    assert project.nox("-s", session, CI="true").code == 1
    assert project.opgate("run", session).code == 3
    project.pipeline(project.backends, gate={"require": [backend]})
    assert project.nox("-s", session).code == 1


def test_a_rehearsal_passes_and_counts_for_nothing(project, backend):
    ran = project.nox("-s", f"{backend}_bf16", "--", "--rehearse")
    gate = json.loads((project.out / "rehearsal/gate.json").read_text())
    assert ran.code == 0
    assert gate["verdict"] == "pass"
    assert gate["rehearsal"] is True
    assert gate["cells"] == []
    assert gate["totals"]["passed"] >= 10
    assert project.opgate("gate", "--partial").code == 3


def test_the_plain_ops_that_stand_in_for_fused_kernels_pass_their_generated_samples(project, paddle):
    ops = ["flash_attn*", "fused_bias_act", "fused_gemm_epilogue", "fused_rotary*"]
    suites = {"catalog": {"kind": "catalog", "samples": "deep"}}
    project.pipeline({"xpu": {"dtypes": ["bf16"], "ops": ops}}, suites=suites)
    ran = project.opgate("run", "xpu", "--rehearse", "--python", paddle)
    outcomes = {result.test: result.outcome for result in Report(project.out / "rehearsal/junit.xml")}
    assert ran.code == 0, ran.out
    assert outcomes["catalog::fused_rotary_position_embedding_grad[bf16-adjacent-output0_alone-eager]"] == "passed"
    assert outcomes["catalog::flash_attn[bf16-causal+nan_input1-eager]"] == "passed"


def test_a_rehearsal_catches_a_wrong_reference(project, paddle):
    source = 'Op("silu", abs, [sample("planted", tensor(8))], paddle="nn.functional.silu")'
    project.write("pipelines/planted.py", f"from opgate.catalog import *\nOPS = [{source}]")
    suites = {"catalog": {"kind": "catalog", "modules": ["planted.py"]}}
    project.pipeline({"example": {"dtypes": ["bf16"]}}, suites=suites)
    ran = project.opgate("run", "example", "--rehearse", "--python", paddle, "--test", "*planted-eager]", "--json")
    assert ran.code == 1
    assert "--rehearse" in ran.findings("failure")[0]["reproduce"]
