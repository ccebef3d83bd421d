import json

from hypothesis import given
from hypothesis import strategies as st

from opgate.model import Job
from opgate.plan.shards import split


@given(seconds=st.lists(st.floats(0.01, 1000), max_size=40), count=st.integers(1, 9), random=st.randoms())
def test_every_job_is_in_one_shard_whatever_their_order_and_the_load_is_even(seconds, count, random):
    jobs = [Job("suite", str(n), {}) for n in range(len(seconds))]
    timings = {job.id: each for job, each in zip(jobs, seconds, strict=True)}
    shards = split(jobs, timings, count)
    assert sorted(job.id for shard in shards for job in shard) == sorted(timings)
    assert split(random.sample(jobs, len(jobs)), timings, count) == shards
    loads = [sum(timings[job.id] for job in shard) for shard in shards]
    assert max(loads) - min(loads) <= max(seconds, default=0) + 1e-6


def test_shards_from_separate_folders_give_the_cells_of_one_run(small, one_run):
    project = small(timings="timings.json")

    def shard(which, folder):
        assert project.opgate("run", "cpu", "--shard", which, "--out", folder).code == 0

    def gate(*paths):
        return project.opgate("gate", "plan", *paths, "--out", "gated", "--json")

    assert project.opgate("plan", "--out", "plan").code == 0
    for n in "123":
        shard(f"{n}/3", f"downloads/host{n}/nested")
    whole = gate("downloads")
    assert whole.code == 0
    assert whole.json["cells"] == one_run
    assert gate("downloads/host[12]").blocking == {"missing_shard"}

    shard("3/3", "again")
    assert gate("downloads", "again").code == 0
    assert gate("downloads", "again").json["totals"] == whole.json["totals"]

    shard("3/4", "other_count")
    seconds = {f"catalog::{op}": n + 1 for n, op in enumerate(["abs", "exp", "sqrt", "tanh"])}
    timings = (project.path / "gated/timings.json").read_text()
    assert "catalog::tanh" in timings
    project.write("pipelines/timings.json", json.dumps({"format": 1, "seconds": {"cpu_fp32": seconds}}))
    shard("3/3", "other_timings")
    for other in ("other_count", "other_timings"):
        refused = gate("downloads/host[12]", other)
        assert refused.code == 3
        assert "another plan" in refused.findings("mismatch")[0]["message"]


def test_a_shard_without_jobs_passes_and_is_no_verdict(small):
    project = small(ops=["tanh"])
    assert project.opgate("run", "cpu_fp32", "--shard", "1/2", "--out", "1").code == 0
    assert project.opgate("run", "cpu_fp32", "--shard", "2/2", "--out", "2").code == 0
    assert project.opgate("gate", "1").code == 3
    assert project.opgate("gate", "2").code == 3
