"""What the changes since a revision touch, and why. What cannot be mapped selects everything."""

from dataclasses import dataclass, field, replace

from opgate.claims.includes import CppTree
from opgate.model import Cell, Drift, FindingKind, UsageError, matches
from opgate.model.suffixes import CPP_SUFFIXES
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.changes import DOCS, Changes, changes_since
from opgate.plan.kernel_changes import KernelChanges, kernel_changes
from opgate.plan.suite_changes import SuiteFiles, gains_tests
from opgate.plugin import loader
from opgate.results.manifest import Selection
from opgate.results.plan import Change

CPU = "cpu"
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
    """The op of one that a rule selects may be a glob, since the claims are not known yet."""
    cpu_cells: set[Cell] = field(default_factory=set)
    """The CPU's kernels that have changed. The tests of any backend may enter them, or fall back to them."""
    jobs: set[str] = field(default_factory=set)
    ruled_files: list[str] = field(default_factory=list)
    """The changed files for which a rule of the pipeline's `changes` was taken at its word."""
    rule_ops: set[str] = field(default_factory=set)
    """The ops that the pipeline's `changes` have selected."""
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
        added = tuple(sorted(self.added))
        return Change(self.base, self.everything, affects_nothing, added, tuple(self.drift), tuple(self.ruled_files))

    def _cells_of(self, session: Session) -> tuple[Cell, ...]:
        config = self.pipeline.backend(session.backend)
        # These enter kernels whatever the pipeline's `ops` and `dtypes` say.
        has_existing_tests = not session.dtype or any(
            self.pipeline.suite(name).has_test_files for name in session.suites
        )
        cells = []
        for cell in self.cpu_cells.union(cell for cell in self.cells if cell.backend == session.backend):
            has_no_session = cell.dtype not in config.dtypes  # as with indices, which tests in any dtype use
            if session.dtype not in (None, cell.dtype) and not has_no_session:
                continue
            counts = cell.dtype in config.dtypes and matches(cell.op, config.ops)
            if counts or has_existing_tests or cell.op in self.rule_ops:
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
    for backend, backend_changes in kernels.items():
        if backend_changes is not None and backend in pipeline.config.backends:
            result.added |= backend_changes.added
            said = {drift.message for drift in result.drift if drift.kind is FindingKind.ONE_BRANCH}
            result.drift += [drift for drift in backend_changes.drift if drift.message not in said]

    suite_files = SuiteFiles(pipeline)
    settings = {path.resolve() for path in (pipeline.path, *pipeline.waiver_files)}
    for file in changes.files:
        path = (changes.root / file).resolve()
        if path in settings:  # ahead of the rules, or a change could bring the rule that hides it
            result.everything = True
            result.reasons[file] = "the pipeline or its waivers: everything"
            continue
        reason = _select_tests(result, changes, suite_files, file)
        if reason is None:
            reason = _select_kernels(result, kernels, file)
        if reason is None:
            reason = _select_by_rules(result, file)
        if reason is None and matches(file, DOCS) and not suite_files.is_op_code(path):
            reason = "documentation: nothing"
        if reason is None:
            doubts = [each.doubts[file] for each in kernels.values() if each and file in each.doubts]
            reason = f"{doubts[0] if doubts else 'it cannot be mapped'}: everything"
            result.everything = True
        result.reasons[file] = reason
    return result


def _kernel_changes_by_backend(pipeline: Pipeline, changes: Changes) -> dict[str, KernelChanges | None]:
    """Return each backend's kernel changes, or None for a backend that does not say how its source is written.

    The CPU is among them also where the pipeline has only cards.
    """
    arches = {str(name): config.arch for name, config in pipeline.config.backends.items()}
    arches.setdefault(CPU, None)
    is_paddle = pipeline.config.framework == "paddle"
    sources = {name: loader.load(name).source(arch) if is_paddle else None for name, arch in arches.items()}
    suffixes = set(CPP_SUFFIXES).union(*(source.suffixes for source in sources.values() if source))
    kernels: dict[str, KernelChanges | None] = {}
    may_be_source_tree = False
    trees: dict[tuple[str, ...], CppTree] = {}
    for name, source in sources.items():
        if source is None:
            kernels[name] = None
            may_be_source_tree = True
            continue
        if any((changes.root / folder).is_dir() for folder in source.folders):
            may_be_source_tree = True
        tree = trees.setdefault(source.folders, CppTree(changes.root, source.folders, suffixes))
        kernels[name] = kernel_changes(name, source, changes, tree)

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
    callers: set[Cell] = set()
    for backend, backend_changes in kernels.items():
        if backend_changes is None:
            whole_backends.append(backend)
        elif file in backend_changes.doubts:
            return None
        elif file in backend_changes.by_file:
            is_mapped = True
            file_cells = backend_changes.by_file[file]
            if file_cells is None:
                whole_backends.append(backend)
            else:
                cells |= file_cells
                callers |= backend_changes.callers.get(file, set())
    if not is_mapped:
        return None

    backends = result.pipeline.config.backends
    if CPU in whole_backends:
        whole_backends = list(backends)
    result.backends.update(whole_backends)
    result.cells.update(cell for cell in cells if cell.backend in backends)
    cpu_cells = {cell for cell in cells if cell.backend == CPU}
    result.cpu_cells |= cpu_cells
    touched = [f"all of {backend}" for backend in whole_backends]
    touched += [str(cell) for cell in sorted(cells - callers)]
    reasons = [f"kernels: {_abbreviate(touched)}"] if touched else []
    if callers:
        reasons.append(f"kernels that call it: {_abbreviate([str(cell) for cell in sorted(callers)])}")
    if cpu_cells and backends.keys() != {CPU}:
        reasons.append("the other backends' tests that may enter the CPU's kernels")
    return "; ".join(reasons) or "it touches no kernel of this pipeline's backends: nothing"


def _select_by_rules(result: Affected, file: str) -> str | None:
    """Add what the pipeline's `changes` say of a file to `result`. Return the reason, or None if no rule names it."""
    config = result.pipeline.config
    rules = [rule for rule in config.changes if matches(file, rule.paths)]
    if not rules:
        return None
    ops = [op for rule in rules for op in rule.ops]
    suites = [suite for rule in rules for suite in rule.suites]
    for name, backend in config.backends.items():
        result.cells.update(Cell(name, op, dtype) for op in ops for dtype in backend.dtypes)
    result.rule_ops.update(ops)
    result.ruled_files.append(file)
    result.jobs.update(f"{suite}::*" for suite in suites)
    selected = [f"the {label} {', '.join(names)}" for label, names in (("ops", ops), ("suites", suites)) if names]
    return f"by the pipeline's `changes`: {' and '.join(selected) or 'nothing'}"


def _abbreviate(names: list[str]) -> str:
    text = ", ".join(names[:SHOWN])
    if len(names) > SHOWN:
        text += f" and {len(names) - SHOWN} more"
    return text
