"""A device whose runtime cannot be forked: its processes are reused, and damage is charged to its cause."""

import threading

import pytest

from bare import CARD_PLUGIN, TORCH, bare_suite
from opgate.model import Device, Job, protocol
from opgate.run.cards.leases import Cards
from opgate.run.jobs.reuse import Step, find_damage

PLUGIN = """
from opgate.plugin import Detection, Device, DType, RunnerRef, hookimpl

@hookimpl
def opgate_detect(host):
    return Detection.usable([Device(0, "Synthetic", "gen1", None, (DType.FP32,))])

@hookimpl
def opgate_runner():
    options = {"imports": ["slow_kernels"], "own_sources": ["slow_kernels.py"]}
    return RunnerRef("opgate.worker.torch:TorchRunner", options, device_errors=("card fault",))
"""
KERNELS = """
import os, torch
lib = torch.library.Library("slow", "DEF")
importer = os.getpid()
damaged = []

def define(name, fault):
    def kernel(x):
        assert os.getpid() == importer, "the runtime was forked"
        with open(os.environ["CALLS"], "a") as file:
            print(name, importer, file=file)
        return torch.from_numpy(x.numpy() * 2 + (fault(x) or 0))
    lib.define(f"{name}(Tensor x) -> Tensor")
    lib.impl(name, kernel, "CPU")

def fatal(x):
    raise RuntimeError("card fault")

define("first", lambda x: 0)
define("spoils", lambda x: len(x) == 3 and damaged.append(1))
define("between", lambda x: 0)
define("victim", lambda x: damaged and os.abort())
define("wrong", lambda x: 1)
define("fatal", fatal)
define("last", lambda x: 0)
"""
ORDER = ["first", "spoils", "between", "victim", "wrong", "fatal", "last"]
# A job with more cases starts earlier.
ENTRIES = f"""
from opgate.catalog import Op, sample, tensor
def samples(count): return [sample(f"n{{size}}", tensor(size)) for size in range(2, 2 + count)]
OPS = [Op(name, lambda x: 2 * x, samples(7 - n), torch=f"slow::{{name}}") for n, name in enumerate({ORDER})]
"""


def test_jobs_share_a_process_and_each_fault_is_charged_to_its_own_case(project, torch):
    project.plugin(PLUGIN, "slow")
    project.write("library/slow_kernels.py", KERNELS)
    project.write("pipelines/entries.py", ENTRIES)
    project.write("pipelines/claims.yaml", {f"slow::{name}": ["fp32"] for name in ORDER})
    env = {"PYTHONPATH": project.path / "library", "CALLS": project.path / "calls"}
    backend = {"dtypes": ["fp32"], "python": torch, "env": env, "claims": "claims.yaml"}
    suite = {"kind": "catalog", "modules": ["entries.py"], "samples": "ordinary"}
    project.pipeline({"slow": backend}, framework="torch", suites={"catalog": suite})
    ran = project.opgate("run", "slow", "--op", "slow::*", "-j", "1", "--json")

    faulty = {"spoils", "wrong", "fatal"}
    assert ran.states == {f"slow/slow::{name}/fp32": "failed" if name in faulty else "proven" for name in ORDER}
    failed = {test: result for test, result in project.results().items() if result.failed}
    assert [test for test in failed if test.startswith("spoils")] == ["spoils[fp32-n3-eager]"]
    assert "catalog::victim[fp32-n2-eager] fails" in failed["spoils[fp32-n3-eager]"].message
    first_process = {}
    for line in (project.path / "calls").read_text().splitlines():
        first_process.setdefault(*line.split())
    assert first_process["between"] == first_process["first"]
    assert first_process["last"] != first_process["fatal"]


def step(name, *tests):
    request = protocol.RunCases(cases=None, op=name, tests=tests, failed=(), tolerances={}, do_not_run=None)
    return Step(Job("catalog", name, {}), request)


@pytest.mark.parametrize(
    ("fails", "culprits"),
    [
        (lambda ran: "b2" in ran, ["b2"]),
        (lambda ran: {"a1", "c1"} <= ran, ["a1", "b1", "b2", "c1"]),
        (lambda ran: bool(ran), []),
        (lambda ran: True, []),
        (lambda ran: False, []),
    ],
    ids=["one case", "two jobs together", "any work", "its own job", "by chance"],
)
def test_an_earlier_case_is_blamed_only_if_the_failure_needs_it(fails, culprits):
    def tests(steps):
        return [test for step in steps for test in step.request.tests]

    earlier = [step("a", "a1"), step("b", "b1", "b2"), step("c", "c1")]
    assert tests(find_damage(earlier, lambda steps: fails(set(tests(steps))))) == culprits


CARD = [Device(0, "Synthetic", "gen1", None, ())]


class Waiting:
    has_ended = False

    def end(self):
        self.has_ended = True


@pytest.fixture
def kept():
    """A run that has left a process on the only card."""
    cards = Cards("card", CARD, 1)
    process = Waiting()
    with cards.lease(1) as lease:
        cards.keep(lease, "cases", process)
    yield cards, process
    cards.close()


def test_a_waiting_process_goes_to_the_next_job_of_its_kind(kept):
    cards, process = kept
    with cards.lease(1, kind="cases") as lease:
        assert lease.resident is process
        assert not process.has_ended


def test_a_waiting_process_leaves_before_another_kind_of_job_gets_its_card(kept):
    cards, process = kept
    with cards.lease(1) as lease:
        assert lease.resident is None
        assert process.has_ended


def test_another_run_gets_the_card_only_once_the_waiting_process_has_left(kept):
    cards, process = kept
    had_left = []

    def other_run():
        with Cards("card", CARD, 1).lease(1):
            had_left.append(process.has_ended)

    other = threading.Thread(target=other_run)
    other.start()
    while other.is_alive() and not process.has_ended:  # this run always has another job
        with cards.lease(1, kind="cases") as lease:
            if lease.resident:
                cards.keep(lease, "cases", process)
    other.join()
    assert had_left == [True]


EXTENSION = """
import os, torch
torch.card = torch.ns(device_count=lambda: 1, importer=os.getpid(), used=[])
"""
NOTE_IMPORT = 'del card\nopen(os.environ["IMPORTS"], "a").write("torch\\n")\n'
TEST = """
import os, torch
def test_it():
    assert torch.card.importer == os.getpid()
    assert not torch.card.used
    torch.card.used.append(1)
"""


@pytest.mark.parametrize(("in_torch", "is_imported_once"), [("", True), ("import card_extension", False)])
def test_each_pytest_file_loads_the_device_afresh_and_torch_only_if_it_must(project, in_torch, is_imported_once):
    bare_suite(project, cards=1)
    options = '{"device": "card", "imports": ["card_extension"]}, fork=False'
    project.plugin(CARD_PLUGIN.replace('{"device": "card"}, fork=True', options), "card")
    project.write("scripted/torch/__init__.py", TORCH + NOTE_IMPORT + in_torch)
    project.write("scripted/card_extension.py", EXTENSION)
    for name in ("one", "two"):
        project.write(f"tests/test_{name}.py", TEST)
    ran = project.opgate("run", "card", IMPORTS=project.path / "imports")
    assert ran.code == 0, ran.err
    assert ((project.path / "imports").read_text() == "torch\n") is is_imported_once
