"""Writes the commands that findings name, with the flags of the run that is judged."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opgate.gate.inputs import Inputs
from opgate.gate.reproduce import build_flags
from opgate.gate.scope import Scope
from opgate.junit.session import SessionFolder
from opgate.pipeline.load import DEFAULT_PIPELINE, pipeline_path
from opgate.pipeline.pipeline import Pipeline
from opgate.results import files
from opgate.results.manifest import SessionSpec, Shard

RERUN = Path(".opgate/rerun")
"""Where a new run writes if it must not replace the results at hand."""


@dataclass(frozen=True)
class Invocation:
    """How the gate was called."""

    program: str = "opgate"
    out: Path = files.DEFAULT_OUT
    paths: tuple[Path, ...] = ()
    """Those that `opgate gate` was given. With none, the results are in `out`."""
    baseline: Path | None = None
    full: bool = True
    asked: tuple[str, ...] = ()
    """The sessions that a partial gate must see."""


@dataclass(frozen=True)
class Commands:
    """The commands that complete, repeat or explain one run."""

    invocation: Invocation
    pipeline: Pipeline
    inputs: Inputs
    scope: Scope

    @property
    def can_add_to_results(self) -> bool:
        """Return whether a session that runs here and now would belong with the results at hand."""
        origin = self.scope.origin
        if self.inputs.rehearsal or self.pipeline.check or origin is None:
            return False
        return self.inputs.checkout in (None, origin)

    def gate(self) -> str:
        """Return the command that judges the same results again."""
        invocation = self.invocation
        if self.inputs.rehearsal or self.pipeline.check:  # no gate reads these
            return self.run_again()
        words = ["gate", *map(_as_argument, invocation.paths)]
        if not invocation.full:
            words.append("--partial")
        words += self._baseline()
        writes_where_it_reads = invocation.paths == (invocation.out,)
        return self._line(words, None if writes_where_it_reads else invocation.out)

    def run_session(
        self, session: str, shard: Shard | None = None, folder: Path | None = None, flags: Sequence[str] = ()
    ) -> str:
        """Return the command that adds one session, or one shard, to the results. `folder` holds its own folder."""
        words = ["run", session]
        if shard:
            words += ["--shard", f"{shard.index}/{shard.count}"]
        words += flags
        if self.scope.change and not (self.scope.full and not self.scope.change.everything):
            words += ["--changed", self.scope.change.since]
        words += self._run_flags(session, with_filters=not self.scope.full)
        return self._line(words, folder or self._results_folder(session))

    def run_again(self, session: str = "", rehearse: bool = False) -> str:
        """Return the command that makes the run anew, or only one session of a partial run.

        It follows an edit, after which no old session belongs with a new one. So a full run is repeated whole.
        """
        flags = ["--rehearse"] if rehearse or self.inputs.rehearsal else []
        return self._run_all(session, flags, self._folder_of_new_run())

    def run_for_cell(self, cell: str) -> str:
        """Return the command that makes a full run anew. After a partial run, it runs what can prove a cell."""
        backend, *_, dtype = cell.split("/")
        names = []
        for session in self.pipeline.sessions.values():
            suites = map(self.pipeline.suite, session.suites)
            can_prove = any(suite.generates_tests or suite.has_test_files for suite in suites)
            if can_prove and session.backend == backend and session.dtype in (None, dtype):
                names.append(session.name)
        if self.invocation.full or self.pipeline.check or self.inputs.rehearsal or not names:
            return self.run_again()
        words = ["run", *names, *self._changed(), *self._run_flags(names[0], with_filters=False)]
        return self._line(words, self._folder_of_new_run())

    def resume_all(self) -> str:
        """Return the command that makes the run in its own folder, and keeps the results that still hold."""
        return self._run_all("", ["--resume"], self._results_folder())

    def explain(self, cell: str, session: str = "") -> str:
        """Return the command that says why a cell has its state."""
        session = session or next((each.spec.session for each in self.scope.of_backend(cell.partition("/")[0])), "")
        return self._line(["explain", *cell.split("/", 2)], self._folder_to_read(session))

    def waive(self, session: str) -> str:
        """Return the command that prints waivers for the failures in the folder of a session's results."""
        return self._line(["waive", "--reason", "WHY"], self._folder_to_read(session))

    def detect(self) -> str:
        """Return the command that lists each backend's devices."""
        return shlex.join([self.invocation.program, "detect"])

    def _folder_of_new_run(self) -> Path:
        """Return the folder of the results at hand, which are stale by then, unless they have another use.

        Named results may be downloads, and those of another pipeline or of the baseline are not this run's to replace.
        """
        out = self._results_folder()
        baseline = self.invocation.baseline
        digests = {folder.manifest.spec.origin.pipeline for folder in self.inputs.sessions}
        are_of_this_run = self.inputs.must_be_of_checkout or digests == {self.pipeline.digest}
        holds_baseline = baseline is not None and baseline.resolve().is_relative_to(out.resolve())
        if not digests or (are_of_this_run and not self.invocation.paths and not holds_baseline):
            return out
        return RERUN.with_name("rerun-2") if out.is_relative_to(RERUN) else RERUN

    def _changed(self) -> list[str]:
        return ["--changed", self.scope.change.since] if self.scope.change else []

    def _run_all(self, session: str, flags: Sequence[str], out: Path) -> str:
        check = self.pipeline.check
        if check and check.backend == "cpu":  # a plugin's name for another device may not be the framework's
            words = ["check", *check.files, "--python", check.python, *(["--deep"] if check.deep else [])]
            return shlex.join([self.invocation.program, *words, "--out", _as_argument(out)])
        sessions = []
        if not self.invocation.full:
            found = [folder.manifest.spec.session for folder in self.inputs.sessions]
            names = [session] if session else list(dict.fromkeys(self.invocation.asked or found))
            sessions = [name for name in names if name in self.pipeline.sessions]
        words = ["run", *sessions, *flags] if sessions else ["ci", *flags]
        return self._line([*words, *self._changed(), *self._run_flags(session, with_filters=bool(sessions))], out)

    def _run_flags(self, session: str, with_filters: bool) -> list[str]:
        spec = self._nearest_spec(session)
        if spec is None:
            return self._baseline()
        words = []
        if with_filters:
            for flag, patterns in (("--op", spec.selection.ops), ("--test", spec.selection.tests)):
                for pattern in patterns:
                    words += [flag, pattern]
        seeds = [each.seed for each in (spec, *(other.spec for other in self.scope.manifests)) if each.seed is not None]
        if seeds:
            words += ["--seed", str(seeds[0])]
        if spec.repeat > 1:
            words += ["--repeat", str(spec.repeat)]
        return [*words, *build_flags(spec), *self._baseline()]

    def _nearest_spec(self, session: str) -> SessionSpec | None:
        """Return the settings of a session, or else those of its backend's other sessions, or else any of the run."""
        backend = self.pipeline.sessions[session].backend if session in self.pipeline.sessions else ""
        specs = [manifest.spec for manifest in self.scope.manifests]
        specs = specs or [folder.manifest.spec for folder in self.inputs.sessions]
        specs += [folder.manifest.spec for folder in self.inputs.superseded]
        return min(specs, key=lambda spec: (spec.session != session, spec.backend != backend), default=None)

    def _folders(self, session: str) -> list[SessionFolder]:
        """Return the folders of all sessions, with those of one session first."""
        return sorted(self.inputs.sessions, key=lambda folder: folder.manifest.spec.session != session)

    def _results_folder(self, session: str = "") -> Path:
        """Return the `--out` under which the gate would find a session that runs now."""
        paths = self.invocation.paths
        if not paths:
            out = self.invocation.out
            return out.parent if self.inputs.rehearsal else out
        for folder in self._folders(session):
            return folder.path.parent
        return next((path for path in paths if path.is_dir()), self.invocation.out)

    def _folder_to_read(self, session: str) -> Path:
        paths = self.invocation.paths
        return paths[0] if len(paths) == 1 and paths[0].is_dir() else self._results_folder(session)

    def _baseline(self) -> list[str]:
        return ["--baseline", _as_argument(self.invocation.baseline)] if self.invocation.baseline else []

    def _line(self, words: Sequence[str], out: Path | None) -> str:
        flags = []
        path = self.pipeline.path
        if self.pipeline.config.backends and not path == pipeline_path() == DEFAULT_PIPELINE:
            flags += ["--pipeline", _as_argument(path)]
        if out and out != files.DEFAULT_OUT:
            flags += ["--out", _as_argument(out)]
        return shlex.join([self.invocation.program, *words, *flags])


def _as_argument(path: Path) -> str:
    """Return a path in a form that is not taken for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)
