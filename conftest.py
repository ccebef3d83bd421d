"""Fixtures for the core's tests and the plugins'."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from harness import PADDLE, ROOT, Project, framework_with
from local_dask import LocalDask
from opgate.plan import pull_request
from opgate.plugin import Install
from opgate.run.builds.environment import provision

settings.register_profile("opgate", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("opgate")
os.environ.setdefault("OPGATE_HOME", str(ROOT / ".opgate"))  # shares the default pipeline's installs
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of the many commands would compile opgate again
# A shell's background job ignores Ctrl-C, and the commands that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("OPGATE_LEASES", str(tmp_path / "leases"))
    for name in ("CI", "GITHUB_STEP_SUMMARY", "ONEDNN_MAX_CPU_ISA", "OPGATE_PIPELINE", "NOXSESSION"):
        monkeypatch.delenv(name, raising=False)
    for name in pull_request.VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def dask(project):
    cluster = LocalDask(project)
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def paddle():
    """An interpreter that holds Paddle and nothing else."""
    return provision(Install((PADDLE,)), "paddle", ROOT)


@pytest.fixture(scope="session")
def paddle_with_pytest():
    return framework_with("paddle", "pytest")


@pytest.fixture(scope="session")
def torch():
    return framework_with("torch", "pytest", "expecttest")


@pytest.fixture(scope="session")
def torch_with_libraries():
    """torch, with kernels and models that others wrote."""
    return framework_with("torch", "triton==3.9.0", "bitsandbytes==0.51.0", "transformers==5.27.1")


@pytest.fixture
def samples():
    if not os.environ.get("OPGATE_SAMPLES"):
        pytest.skip("OPGATE_SAMPLES does not name the folder of third-party samples")
    return Path(os.environ["OPGATE_SAMPLES"])
