"""What the changes since a revision touch, and why. What cannot be mapped selects everything."""

from dataclasses import dataclass, field, replace

from opgate.model import Cell, Drift, UsageError, matches
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.changes import Changes, changes_since
from opgate.plan.kernel_changes import KernelChanges, kernel_changes
from opgate.plan.suite_changes import SuiteFiles, gains_tests
from opgate.plugin import loader
from opgate.results.manifest import Change, Selection

DOCS = ("*.md", "*.rst", "doc/*", "docs/*", "LICENSE*", "NOTICE*", "AUTHORS*")
SHOWN = 6


@dataclass
class Affected:
    pipeline: Pipeline
    base: str
    everything: bool = False
    backends: set[str] = field(default_factory=set)
    """Those that are affected as a whole."""
    cells: set[Cell] = field(default_factory=set)
    jobs: set[str] = field(default_factory=set)
    new_jobs: set[str] = field(default_factory=set)
    added: set[Cell] = field(default_factory=set)
    drift: list[Drift] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """By file."""

    def selection(self, session: Session, filters: Selection) -> Selection | None:
        """None if the session is not affected."""
        if self.everything or session.backend in self.backends:
            return filters
        config = self.pipeline.backend(session.backend)
        dtypes = [session.dtype] if session.dtype else config.dtypes
        own = (each for each in self.cells if each.backend == session.backend and each.dtype in dtypes)
        cells = tuple(sorted(each for each in own if matches(each.op, config.ops)))
        jobs = tuple(sorted(job for job in self.jobs if job.partition("::")[0] in session.suites))
        return replace(filters, cells=cells, jobs=jobs) if cells or jobs else None

    @property
    def sessions(self) -> list[Session]:
        return [each for each in self.pipeline.sessions.values() if self.selection(each, Selection()) is not None]

    @property
    def change(self) -> Change:
        return Change(self.base, self.everything, not self.sessions, tuple(sorted(self.added)), tuple(self.drift))


def affected(pipeline: Pipeline, revision: str) -> Affected:
    changes = changes_since(pipeline, revision)
    found, kernels = Affected(pipeline, changes.base), _kernels(pipeline, changes)
    for each in filter(None, kernels.values()):
        found.added |= each.added
        found.drift += each.drift
    tests = SuiteFiles(pipeline)
    for file in changes.files:
        reason = _of_tests(found, changes, tests, file) or _of_kernels(found, kernels, file)
        if reason is None and matches(file, DOCS):
            reason = "documentation: nothing"
        found.everything |= reason is None
        found.reasons[file] = reason or "it cannot be mapped: everything"
    return found


def _kernels(pipeline: Pipeline, changes: Changes) -> dict[str, KernelChanges | None]:
    """None for a backend that does not say how its source is written."""
    kernels: dict[str, KernelChanges | None] = {}
    is_tree = False
    for name, config in pipeline.config.backends.items():
        source = loader.load(name).source(config.arch) if pipeline.config.framework == "paddle" else None
        is_tree |= source is None or any((changes.root / folder).is_dir() for folder in source.folders)
        kernels[name] = kernel_changes(name, source, changes) if source else None
    if pipeline.source and not is_tree and not any(each.kind == "pytest" for each in pipeline.config.suites.values()):
        raise UsageError(f"{changes.root} is no source tree: it has no kernels; point `source` at a checkout's root")
    return kernels


def _of_tests(found: Affected, changes: Changes, tests: SuiteFiles, file: str) -> str | None:
    path = (changes.root / file).resolve()
    if path not in tests.jobs or (jobs := tests.dependents(path)) is None:
        return None
    found.jobs |= jobs
    if is_new := gains_tests(changes.before(file), changes.after(file)):
        found.new_jobs.update(tests.jobs[path])
    return f"{'new tests, which run three times' if is_new else 'tests'}: {_some(sorted(jobs))}"


def _of_kernels(found: Affected, kernels: dict[str, KernelChanges | None], file: str) -> str | None:
    known = {name: each.by_file[file] for name, each in kernels.items() if each and file in each.by_file}
    if not known:
        return None
    whole = [name for name, each in kernels.items() if each is None or known.get(name, set()) is None]
    cells = {cell for each in known.values() for cell in each or ()}
    found.backends.update(whole)
    found.cells |= cells
    touched = [*(f"all of {name}" for name in whole), *map(str, sorted(cells))]
    return f"kernels: {_some(touched)}" if touched else "it touches no kernel of this pipeline's backends: nothing"


def _some(names: list[str]) -> str:
    return ", ".join(names[:SHOWN]) + (f" and {len(names) - SHOWN} more" if len(names) > SHOWN else "")
