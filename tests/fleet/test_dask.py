"""A real scheduler and real worker processes, all on loopback."""

import pytest
import trustme

from harness import finish, wait_for
from opgate.model import UsageError
from opgate.run.executors.cluster import require_tls

MODULE = """
import os, time
import numpy as np
from opgate.catalog import Op, sample, tensor

SKIP = ["static", "to_static", "inference"]

def call(p, x):
    print(os.environ["HOST"], str(x.place), file=open("log", "a"), flush=True)
    time.sleep(int(os.getenv("STALL", 0)))
    return p.nn.functional.silu(x)

OPS = [Op("silu", lambda x: x / (1 + np.exp(-x)), [sample("planted", tensor(4))], paddle=call, skip_modes=SKIP)]
"""


@pytest.fixture
def cluster(project, paddle, dask):
    project.write("pipelines/planted.py", MODULE)
    suite = {"kind": "catalog", "samples": "ordinary", "modules": ["planted.py"]}
    backend = {"dtypes": ["fp32"], "ops": ["silu"], "python": paddle}
    project.pipeline(
        {"cpu": backend, "example": backend}, suites=dict.fromkeys("abc", suite), gate={"require": ["cpu"]}
    )

    def start(*tls):
        address = dask.scheduler(*tls)
        return address, lambda **env: dask.worker(address, *tls, **env)

    return start


def log(project):
    path = project.path / "log"
    return path.read_text().splitlines() if path.exists() else []


def test_jobs_land_on_the_worker_that_has_their_backend(project, cluster):
    address, worker = cluster()
    worker(HOST="plain", OPGATE_BACKENDS="cpu")
    worker(HOST="cards", OPGATE_BACKENDS="example", OPGATE_EXAMPLE_CARDS="2")
    ran = project.opgate("ci", "--scheduler", address, "--json")
    assert ran.code == 0, ran.err
    assert ran.states == {"cpu/silu/fp32": "proven", "example/silu/fp32": "proven"}
    assert set(log(project)) == {"plain Place(cpu)", "cards Place(example:0)"}


def test_a_killed_workers_jobs_run_elsewhere_and_count_once(project, cluster):
    address, worker = cluster()
    doomed = worker(HOST="doomed", STALL="600")
    run = project.background("ci", "--scheduler", address, "--json")
    wait_for(lambda: log(project))
    worker(HOST="spare")
    doomed.kill()
    ran = finish(run)
    alone = project.opgate("ci", "--json", HOST="local")
    assert ran.code == 0
    assert ran.json["totals"] == alone.json["totals"]
    assert ran.json["cells"] == alone.json["cells"]


def test_with_no_worker_that_fits_the_run_ends_incomplete(project, cluster):
    address, worker = cluster()
    worker(OPGATE_BACKENDS="example")
    ran = project.opgate("ci", "--scheduler", address, "--wait", "2", "--json")
    assert ran.code == 3
    assert "no Dask worker has offered" in ran.findings("absent")[0]["message"]


def test_a_tls_cluster_refuses_a_client_without_a_certificate(project, cluster):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(project.path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(project.path / "own.pem")
    tls = ("--tls-ca-file", "ca.pem", "--tls-cert", "own.pem", "--tls-key", "own.pem")
    address, worker = cluster(*tls)
    worker(HOST="secure")
    refused = project.opgate("ci", "--scheduler", address, "--wait", "2", *tls[:2])
    assert refused.code == 2
    assert "cannot reach the scheduler" in refused.err
    assert log(project) == []
    assert address[:6] == "tls://"
    assert project.opgate("ci", "--scheduler", address, *tls).code == 0


def test_off_loopback_tls_is_required():
    """Only the text of these addresses is looked at. Nothing connects."""
    for address in ("tcp://127.0.0.1:1", "localhost:1", "tcp://[::1]:1", "tls://lab.invalid:1"):
        require_tls(address)
    for address in ("tcp://lab.invalid:1", "lab.invalid:1", "tcp://0.0.0.0:1", "tcp://127.0.0.1.invalid:1"):
        with pytest.raises(UsageError, match="needs TLS"):
            require_tls(address)
