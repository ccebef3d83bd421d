"""What `opgate compare` does to a script and its children, and how it ends."""

import shutil
import sys
from pathlib import Path

import pytest

UNCHANGED = """
import atexit, os, random, sys
import numpy as np, torch

atexit.register(lambda: print("at exit", torch.ones(3).cumsum(0).tolist()))
random.seed(1), np.random.seed(1), torch.manual_seed(1)
np.seterr(all="raise")
model = torch.nn.Sequential(torch.nn.Linear(300, 300), torch.nn.GELU(), torch.nn.Dropout(), torch.nn.LayerNorm(300))
optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
for step in range(2):
    with torch.autocast("cpu", enabled=step > 0):
        loss = model(torch.randn(8, 300)).float().softmax(-1).square().sum()
    loss.backward()
    optimiser.step()
    print(loss.item().hex(), [parameter.double().sum().item().hex() for parameter in model.parameters()])
torch.tensor([-1.0, 1.0]).sqrt()
torch.tensor([1e-3, 1], dtype=torch.half) * 2.0**17, torch.tensor([1.0, 200]).exp()
confident = torch.zeros(8, 20_000).index_fill(1, torch.tensor(0), 20).add(torch.randn(8, 1) * torch.rand(20_000))
torch.nn.functional.cross_entropy(confident.requires_grad_(), torch.zeros(8, dtype=torch.long)).backward()
norm = torch.nn.BatchNorm1d(3)
norm(torch.randn(5, 3)), norm.eval()(torch.randn(5, 3))
print(random.random(), np.random.rand(), torch.rand(1).item(), np.geterr())
print(sys.argv, __name__, sys.stdin.read(), os.getcwd(), os.environ["OWN"], sys.path[0])
"""
CHILDREN = """
import os, signal, subprocess, sys, threading, time
import torch, torch.multiprocessing as mp, planted

class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return torch.nn.functional.silu(torch.full((3,), 30.0))

def crash():
    torch.full((3,), 2.0).acosh()

if __name__ == "__main__":
    list(torch.utils.data.DataLoader(Data(), num_workers=1))
    thread = threading.Thread(target=lambda: torch.full((3,), 4.0).expm1())
    thread.start(), thread.join()
    child = mp.get_context("fork").Process(target=crash)
    child.start(), child.join()
    code = "import torch, planted; torch.ones(3).cosh(); torch.nn.functional.silu(torch.full((3,), 50.0))"
    subprocess.run(f"{sys.executable} -c '{code}'", shell=True, check=True)
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(600)
"""
ON_EXAMPLE = """
import os, torch, torch_example

x = torch.linspace(-3, 3, 60).reshape(6, 10).to("example").requires_grad_()
(torch.nn.functional.silu(x).relu() + x.exp()).sum().backward()
torch.ones(3).sin()
os._exit(0)  # torch may abort if Python finalises while the device's autograd thread frees the graph
"""
WIDE = """
import torch, planted

x = torch.rand(4, 20_000)
x.asinh(), torch.nn.functional.silu(x + 21)
"""
WIDENING_PLUGIN = """
from opgate.plugin import Tolerance, hookimpl

@hookimpl
def opgate_tolerance(cell):
    return Tolerance(0.05, "it is approximate") if cell.op == "asinh" else None
"""


@pytest.fixture
def planted(project):
    shutil.copy(Path(__file__).with_name("planted.py"), project.path)
    return project


def test_a_right_script_passes_and_gives_what_it_gives_unwatched(project, torch):
    project.write("train.py", UNCHANGED)
    words = "train.py --json -m 'two words' <train.py"
    plain = project.run("sh", "-c", f"{torch} {words}", OWN="kept")
    home = project.path / "home"
    home.mkdir()
    (home / "witness").symlink_to(Path(project.environment({})["OPGATE_HOME"], "witness"))
    command = f"{sys.executable} -m opgate compare cpu --python {torch} -- {words}"
    ran = project.run("sh", "-c", command, OWN="kept", OPGATE_HOME=home)
    assert (plain.code, ran.code) == (0, 0), ran.out + ran.err
    assert ran.out.startswith(plain.out + "no wrong kernel: ")
    assert "first NaN: made by sqrt fp32 at train.py:15 (forward); the CPU makes it too" in ran.out
    assert "not checked (it is random)" in ran.out
    assert [path.name for path in home.iterdir()] == ["witness"]


def test_children_are_judged_and_a_crash_or_a_signal_keeps_the_findings(planted, torch):
    planted.write("train.py", CHILDREN)
    ran = planted.opgate("compare", "cpu", "--python", torch, "--json", "--", "train.py")
    wrong = {kernel["op"]: kernel for kernel in ran.json["wrong"]}
    folder = Path(wrong["silu"]["script"]).parent
    scripts = sorted(path.name for path in folder.glob("*.py"))
    shutil.rmtree(folder)
    assert ran.code == 1
    assert scripts == ["cosh-fp32.py", "expm1-fp32.py", "silu-fp32.py"]
    assert (wrong["silu"]["calls"], wrong["silu"]["first"]["line"]) == (2, 9)
    assert ran.json["incomplete"] == ["the script was ended by SIGTERM", "a process crashed inside the kernel acosh"]


def test_a_devices_calls_are_judged_and_its_fallbacks_are_listed(project, torch):
    project.write("train.py", ON_EXAMPLE)
    ran = project.opgate("compare", "example", "--python", torch, "--json", "--", "train.py", OPGATE_EXAMPLE_CARDS=2)
    fallback = {kernel["op"]: kernel["calls"] for kernel in ran.json["fallback"]}
    assert (ran.code, ran.json["wrong"]) == (0, []), ran.err
    assert ran.json["checked"] > 0
    assert fallback["exp"] == 1
    assert fallback.keys().isdisjoint({"silu", "relu", "sin"})


def test_a_backend_without_cards_is_bad_usage(project, torch):
    project.write("train.py", "")
    ran = project.opgate("compare", "example", "--python", torch, "--", "train.py")
    assert "there is no example device here" in ran.error


def test_the_tolerances_of_the_pipeline_and_of_the_plugin_apply(planted, torch):
    planted.write("train.py", WIDE)
    planted.plugin(WIDENING_PLUGIN, group="opgate.backends.cpu")
    tolerances = [{"op": ["si*"], "dtype": ["fp32"], "relative": 0.4, "reason": "it is coarse"}]
    planted.pipeline({"cpu": {"dtypes": ["fp32"], "python": torch, "tolerances": tolerances}}, framework="torch")
    ran = planted.opgate("compare", "cpu", "-m", "train")
    assert ran.code == 0, ran.out + ran.err


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("", "the script did not import paddle or torch"),
        ("raise SystemExit(4)", "the script failed, with status 4"),
        ("import os; os.kill(os.getpid(), 9)", "the script was ended by SIGKILL"),
    ],
)
def test_a_script_of_which_nothing_is_checked_is_no_pass(project, torch, source, reason):
    project.write("train.py", source)
    ran = project.opgate("compare", "cpu", "--python", torch, "--", "train.py")
    assert ran.code == 3
    assert ran.out.startswith("nothing was checked: ")
    assert f"incomplete: {reason}" in ran.out


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["cpu"], "name a backend and then a workload"),
        (["cpu", "-m"], "name a backend and then a workload"),
        (["--", "train.py"], "required: BACKEND"),
        (["cpu", "--", "absent.py"], "there is no script absent.py"),
        (["cpu", "--", sys.executable, "train.py"], "name it with --python"),
        (["cpu", "--python", "absent", "--", "train.py"], "--python absent is no program"),
        (["cpu", "--pipeline", "absent.yaml", "--", "train.py"], "there is no pipeline at absent.yaml"),
    ],
)
def test_bad_usage_gets_one_error(project, words, error):
    project.write("train.py", "")
    assert error in project.opgate("compare", *words).error
