"""Each reference of the pack agrees with an implementation that others wrote."""

from pathlib import Path

from harness import ROOT

HERE = Path(__file__).parent


def test_the_implementations_of_others_pass_every_sample_in_every_dtype(project, torch_with_libraries):
    modules = sorted(HERE.glob("outside/*.py"))
    ran = project.run(torch_with_libraries, HERE / "on_torch.py", *modules, PYTHONPATH=ROOT / "src")
    assert ran.code == 0, ran.err
    assert {name: entry["failed"] for name, entry in ran.json.items() if entry["failed"]} == {}
    assert [name for name, entry in ran.json.items() if not all(entry["passed"].values())] == []
    assert len(ran.json) >= 16
