"""What the changes since a revision touch, and why. What cannot be mapped selects everything."""

from dataclasses import dataclass, field, replace

from opgate.model import Cell, Drift, UsageError, matches
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.changes import Changes, changes_since
from opgate.plan.kernel_changes import KernelChanges, kernel_changes
from opgate.plan.suite_changes import SuiteFiles, gains_tests
from opgate.plugin import loader
from opgate.results.manifest import Selection
from opgate.results.plan import Change

DOCS = ("*.md", "*.rst", "doc/*", "docs/*", "LICENSE*", "NOTICE*", "AUTHORS*")
SHOWN = 6


@dataclass
class Affected:
    """The backends, cells and jobs of a pipeline that a change touches."""

    pipeline: Pipeline
    base: str
    everything: bool = False
    backends: set[str] = field(default_factory=set)
    """The backends that are affected as a whole."""
    cells: set[Cell] = field(default_factory=set)
    jobs: set[str] = field(default_factory=set)
    new_jobs: set[str] = field(default_factory=set)
    added: set[Cell] = field(default_factory=set)
    drift: list[Drift] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """What each changed file selects, in words."""

    def selection(self, session: Session, filters: Selection) -> Selection | None:
        """Return `filters` narrowed to what the change touches in a session, or None if the session is unaffected."""
        if self.everything or session.backend in self.backends:
            return filters
        cells = self._cells_of(session)
        jobs = self._jobs_of(session)
        if not cells and not jobs:
            return None
        return replace(filters, cells=cells, jobs=jobs)

    @property
    def sessions(self) -> list[Session]:
        """Return the sessions that the change affects."""
        sessions = []
        for session in self.pipeline.sessions.values():
            if self.selection(session, Selection()) is not None:
                sessions.append(session)
        return sessions

    @property
    def change(self) -> Change:
        """Return the record of the change that is stored with a run's results."""
        affects_nothing = not self.sessions
        return Change(self.base, self.everything, affects_nothing, tuple(sorted(self.added)), tuple(self.drift))

    def _cells_of(self, session: Session) -> tuple[Cell, ...]:
        config = self.pipeline.backend(session.backend)
        dtypes = [session.dtype] if session.dtype else config.dtypes
        cells = []
        for cell in self.cells:
            if cell.backend == session.backend and cell.dtype in dtypes and matches(cell.op, config.ops):
                cells.append(cell)
        return tuple(sorted(cells))

    def _jobs_of(self, session: Session) -> tuple[str, ...]:
        jobs = []
        for job in self.jobs:
            suite = job.partition("::")[0]
            if suite in session.suites:
                jobs.append(job)
        return tuple(sorted(jobs))


def affected(pipeline: Pipeline, revision: str) -> Affected:
    """Return what the changes since a revision touch in a pipeline, with a reason for each changed file."""
    changes = changes_since(pipeline, revision)
    result = Affected(pipeline, changes.base)
    kernels = _kernel_changes_by_backend(pipeline, changes)
    for backend_changes in kernels.values():
        if backend_changes is not None:
            result.added |= backend_changes.added
            result.drift += backend_changes.drift

    suite_files = SuiteFiles(pipeline)
    for file in changes.files:
        reason = _select_tests(result, changes, suite_files, file)
        if reason is None:
            reason = _select_kernels(result, kernels, file)
        if reason is None and matches(file, DOCS):
            reason = "documentation: nothing"
        if reason is None:
            reason = "it cannot be mapped: everything"
            result.everything = True
        result.reasons[file] = reason
    return result


def _kernel_changes_by_backend(pipeline: Pipeline, changes: Changes) -> dict[str, KernelChanges | None]:
    """Return each backend's kernel changes, or None for a backend that does not say how its source is written."""
    kernels: dict[str, KernelChanges | None] = {}
    may_be_source_tree = False
    for name, config in pipeline.config.backends.items():
        source = None
        if pipeline.config.framework == "paddle":
            source = loader.load(name).source(config.arch)
        if source is None:
            kernels[name] = None
            may_be_source_tree = True
            continue
        if any((changes.root / folder).is_dir() for folder in source.folders):
            may_be_source_tree = True
        kernels[name] = kernel_changes(name, source, changes)

    has_test_files = any(suite.has_test_files for suite in pipeline.config.suites.values())
    if pipeline.source and not may_be_source_tree and not has_test_files:
        raise UsageError(f"{changes.root} is no source tree: it has no kernels; point `source` at a checkout's root")
    return kernels


def _select_tests(result: Affected, changes: Changes, suite_files: SuiteFiles, file: str) -> str | None:
    """Add the jobs that a changed test file touches to `result`. Return the reason, or None for any other file."""
    path = (changes.root / file).resolve()
    if path not in suite_files.jobs:
        return None
    jobs = suite_files.dependents(path)
    if jobs is None:
        return None
    result.jobs |= jobs
    names = _abbreviate(sorted(jobs))
    if gains_tests(changes.before(file), changes.after(file)):
        result.new_jobs.update(suite_files.jobs[path])
        return f"new tests, which run three times: {names}"
    return f"tests: {names}"


def _select_kernels(result: Affected, kernels: dict[str, KernelChanges | None], file: str) -> str | None:
    """Add the cells that a changed file touches to `result`. Return the reason, or None if no backend maps the file."""
    is_mapped = False
    whole_backends = []
    cells: set[Cell] = set()
    for backend, backend_changes in kernels.items():
        if backend_changes is None:
            whole_backends.append(backend)
        elif file in backend_changes.by_file:
            is_mapped = True
            file_cells = backend_changes.by_file[file]
            if file_cells is None:
                whole_backends.append(backend)
            else:
                cells |= file_cells
    if not is_mapped:
        return None

    result.backends.update(whole_backends)
    result.cells |= cells
    touched = [f"all of {backend}" for backend in whole_backends]
    touched += [str(cell) for cell in sorted(cells)]
    if not touched:
        return "it touches no kernel of this pipeline's backends: nothing"
    return f"kernels: {_abbreviate(touched)}"


def _abbreviate(names: list[str]) -> str:
    text = ", ".join(names[:SHOWN])
    if len(names) > SHOWN:
        text += f" and {len(names) - SHOWN} more"
    return text
