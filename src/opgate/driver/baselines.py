"""The baselines that the default branch stores, and the choice of one for a pull request.

A pull request is compared with the commit of its baseline, so `--changed` covers all that the baseline has not seen.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from opgate.gate.baseline import load_baseline
from opgate.gate.verdict import Judgement, Verdict
from opgate.history.store import why_no_night
from opgate.model import FindingKind, UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.changes import branch_point
from opgate.plan.origin import git, repositories
from opgate.results import files

KEPT = 20


@dataclass(frozen=True)
class Choice:
    """A stored baseline or none, with a sentence that says which and why."""

    message: str
    file: Path | None = None
    commit: str = ""


def store(judgement: Judgement) -> str:
    """Keep a judgement as the baseline of its commit, if it can serve as one. Return a sentence that says so."""
    commit = judgement.origin.commit.rpartition(" ")[2] if judgement.origin else ""
    reason = _why_unfit(judgement) or ("" if commit else "it ran in no git checkout")
    if reason:
        return f"this run is not stored as a baseline, since {reason}"
    folder = files.ignored_folder(files.STORED_BASELINES)
    others = [file for file in _stored() if _commit(file) != commit]
    number = int(others[-1].name.partition("-")[0]) + 1 if others else 1
    for file in set(_stored()).difference(others[1 - KEPT :]):
        file.unlink()
    files.write_json(folder / f"{number:08}-{commit}.json", judgement)
    return f"stored the baseline of commit {commit[:10]} in {folder}"


def choose(pipeline: Pipeline, target: str) -> Choice:
    """Return the nearest baseline at or before the point at which HEAD branched from `target`."""
    if not target:
        return _none("this is no pull request")
    roots = repositories(pipeline)
    if len(roots) != 1:  # --changed would miss a change to the second
        return _none("the pipeline and its `source` are not in one git checkout")
    try:
        start = branch_point(roots[0], target)
    except UsageError as error:
        return _none(str(error))

    stored = {_commit(file): file for file in _stored()}
    problem = f"the default branch has stored none at or before commit {start[:10]}, or its cache has expired"
    for commit in (git(roots[0], "rev-list", "--topo-order", start, "--") or b"").decode().split():
        if commit not in stored:
            continue
        try:
            baseline = load_baseline(stored[commit], pipeline, ())
        except UsageError as error:
            problem = str(error).partition("; ")[0]
            continue
        message = f"the baseline is that of commit {commit[:10]}"
        if commit == start:
            return Choice(f"{message}, where this change branched", stored[commit], commit)
        if baseline.verdict is Verdict.PASS:
            return Choice(f"{message}, so what was merged since then counts as this change", stored[commit], commit)
        # Its failures may have been fixed since, and it would excuse a change that brings one back.
        problem = f"that of commit {commit[:10]} has failures, and is older than this change's branch point"
    return _none(problem)


def hand_on(choice: Choice) -> None:
    """Write a choice where the jobs of a workflow read it. With no baseline, the file of the commit is empty."""
    files.ignored_folder(files.CHOSEN_BASELINE.parent)
    files.CHOSEN_BASELINE.unlink(missing_ok=True)
    if choice.file:
        shutil.copyfile(choice.file, files.CHOSEN_BASELINE)
    files.CHOSEN_COMMIT.write_text(choice.commit)


def _why_unfit(judgement: Judgement) -> str:
    if reason := why_no_night(judgement):
        return reason
    if judgement.baseline:
        return "a baseline may have excused its failures"
    # The verdict alone would not tell, since a failure outranks a missing result.
    for finding in judgement.findings:
        if finding.verdict is Verdict.INCOMPLETE or finding.kind is FindingKind.STOPPED:
            return "it is incomplete"
    return "" if judgement.scope == "full" and not judgement.rehearsal else "it is partial"


def _none(reason: str) -> Choice:
    return Choice(f"everything runs, with no baseline: {reason}")


def _stored() -> list[Path]:
    """Return the stored files, oldest first. Each is `NUMBER-COMMIT.json`, since a cache may lose their times."""
    return sorted(files.STORED_BASELINES.glob(f"{'[0-9]' * 8}-*.json"))


def _commit(file: Path) -> str:
    return file.stem.partition("-")[2]
