"""The backend of docs/plugins.md, built from that page. The example device stands in for Acme's builds."""

import re
import sys

import pytest

from harness import ROOT

PIN_THE_EXAMPLE = """
import os
os.environ["EXAMPLE_VISIBLE_DEVICES"] = os.environ.get("ACME_VISIBLE_DEVICES", "")
"""
STAND_INS = {
    '"acme"}': '"example"}, prepare="opgate_example.runner:prepare"',
    '"acme", "imports": ["torch_acme"]}': (
        '"example", "imports": ["torch_example"]}, prepare="opgate_example.runner_install:install_extension"'
    ),
}


@pytest.fixture
def acme(project, paddle):
    """A project that holds the page's files, with the plugin installed."""
    page = (ROOT / "docs/plugins.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        project.write(name, text)
    install = ["pip", "--python", sys.executable, "install", "--no-deps", "--target", "site", "./opgate-acme"]
    assert project.run(paddle, "-m", *install).code == 0
    project.env["PYTHONPATH"] = str(project.path / "site")
    return project


def add_a_card(acme, fake_host):
    acme.write("site/sitecustomize.py", PIN_THE_EXAMPLE)
    plugin = acme.path / "site/opgate_acme.py"
    for options, stand_in in STAND_INS.items():
        plugin.write_text(plugin.read_text().replace(options, stand_in))
    fake_host.file("/dev/acme0")
    fake_host.pci("0000:01:00.0", vendor=0xAC3E)
    fake_host.tool("acme-smi", "0 Rocket gen2 16384\n")
    acme.env |= {"OPGATE_SYSROOT": str(fake_host.root), "PATH": fake_host.env["PATH"] + ":/usr/bin:/bin"}


def test_it_conforms_and_is_gated_on_paddle(acme, paddle, fake_host):
    kit = acme.run(sys.executable, "-m", "pytest", "opgate-acme")
    assert kit.code == 0, kit.out
    assert "skipped" not in kit.out
    acme.write("noxfile.py", "import opgate.nox\nopgate.nox.register()")
    assert "acme_bf16" in acme.nox("-l").out

    add_a_card(acme, fake_host)
    ran = acme.opgate("run", "acme_bf16", "--python", paddle, "--test", "*-matrix-eager]", "--json")
    assert ran.code == 0, ran.err
    assert ran.states == {"acme/silu/bf16": "proven"}


def test_it_is_gated_on_torch(acme, torch, fake_host):
    add_a_card(acme, fake_host)
    pipeline = acme.path / "pipelines/torch.yaml"
    acme.write("pipelines/claims.yaml", {"silu": ["fp32"], "sigmoid": ["fp32"]})  # the example's own tests probe
    pipeline.write_text(pipeline.read_text().replace("    python:", "    claims: claims.yaml\n    python:"))
    on_torch = ["--pipeline", "pipelines/torch.yaml", "--python", torch]
    ran = acme.opgate("run", "acme_fp32", *on_torch, "--op", "silu", "--op", "sigmoid", "--json")
    assert ran.states == {"acme/silu/fp32": "proven", "acme/sigmoid/fp32": "fallback"}
    assert ran.code == 1
