"""Comparison helpers run kernels too: torch's `assert_close` runs `eq` and `all`. Those earn nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import P_ALL, WEXITED, WNOHANG, WNOWAIT, waitid  # by name, since a fixture may mock the module's
from resource import RUSAGE_CHILDREN, getrusage

from opgate.engine.witness import Sighting, Witness, evidence_of
from opgate.model import Cell, Evidence
from opgate.model.protocol import Probe
from opgate.model.stray_writes import StrayWrite
from opgate.model.tolerances import spell
from opgate.worker.existing.caught import CaughtErrors
from opgate.worker.existing.checks.helpers import Helpers
from opgate.worker.existing.checks.recorder import Recorder
from opgate.worker.existing.tracing import Tracer


def _children_work() -> int:
    """Return a number that grows whenever this process has waited for a child. It starts at 0 after a fork."""
    return getrusage(RUSAGE_CHILDREN).ru_minflt


def _has_children() -> bool:
    """Return whether this process has a child that it has not waited for. A job adopts the orphans of its children."""
    try:
        waitid(P_ALL, 0, WEXITED | WNOHANG | WNOWAIT)
    except ChildProcessError:
        return False
    return True


class Watch:
    """The witness of one test at a time, which sees nothing inside comparison helpers."""

    def __init__(self, witness: Witness | None, framework: str, backend: str) -> None:
        self._witness = witness
        self._backend = backend
        self._seen: set[Sighting] = set()
        self._shared: set[Cell] = set()
        self._shares_process = False
        self._work_before = 0
        self._aim: Cell | None = None
        self._probe: Probe | None = None
        self._hidden: set[object] = set()
        """A token for each block, in any thread, whose kernels earn nothing."""
        self._recorder = Recorder()
        self._tracer = Tracer(Helpers(self._recorder, framework, self._hide))

    def begin(self, aim: Cell | None, probe: Probe | None = None, caught: CaughtErrors | None = None) -> None:
        """Start watching a run of a test. With a probe, one output of one kernel is wrong in that run.

        Only a run that has `caught` records its checks.
        """
        self._seen = set()
        self._work_before = _children_work()
        self._aim = aim
        self._probe = probe
        self._hidden.clear()
        self._recorder.begin()
        self._recorder.is_on = caught is not None
        if self._witness:
            self._witness.look()
            self._witness.changed()
            self._corrupt(self._witness)
        self._tracer.start(caught or CaughtErrors("", ()))

    def begin_import(self) -> None:
        """Start watching the checks that a test file makes as it is imported."""
        self._recorder.begin()
        self._tracer.start(CaughtErrors("", ()))

    def end(self, uses: Iterable[str] = ()) -> Evidence:
        """Stop corrupting, and return the kernels that the test entered and the tolerances that it used.

        The checks of the fixtures and the file that the test `uses` count as its own.
        """
        self._tracer.stop()
        evidence = Evidence()
        if self._witness:
            self._witness.stop_corrupting()
            evidence = evidence_of(self._seen | self._witness.look(), self._backend)
        return replace(
            evidence,
            shared=tuple(sorted(self._shared)),
            ran_process=self._shares_process or _children_work() != self._work_before or _has_children(),
            atol=spell(self._recorder.atol),
            rtol=spell(self._recorder.rtol),
            checks=str(self._recorder.end(uses)),
        )

    def share_all_so_far(self) -> None:
        """Note that any test may depend on the kernels that have run outside a test, as for an import."""
        self._tracer.stop()
        self._shares_process |= _children_work() > 0
        if self._witness:
            self._shared.update(sighting.cell for sighting in self._witness.look())

    @contextlib.contextmanager
    def sharing(self, fixture: str) -> Iterator[None]:
        """Note that later tests may depend on the kernels that run in a block, which sets a shared fixture up."""
        self._recorder.forget(fixture)
        before = self._seen | (self._witness.look() if self._witness else set())
        self._seen = set()
        work_before = _children_work()
        try:
            yield
        finally:
            self._shares_process |= _children_work() != work_before
            self._seen |= self._witness.look() if self._witness else set()
            self._shared.update(sighting.cell for sighting in self._seen)
            self._seen |= before

    @contextlib.contextmanager
    def watching_memory(self) -> Iterator[list[StrayWrite]]:
        """Yield a list that gets the stray writes of the backend's kernels when the block has ended."""
        writes: list[StrayWrite] = []
        if self._witness and not self._probe:  # a corrupted index may lead a sound kernel astray
            self._witness.watch_memory()
        try:
            yield writes
        finally:
            found = self._witness.stop_watching_memory().writes if self._witness else {}
            writes += [write for write in found if write.cell.backend == self._backend]

    def changed(self) -> bool:
        """Return whether an output was corrupted in the last run."""
        return self._witness is not None and self._witness.changed()

    def _corrupt(self, witness: Witness) -> None:
        if self._probe:
            witness.corrupt_output(self._probe.cell, self._probe.output, self._probe.corruption)

    @contextlib.contextmanager
    def _hide(self, helper: str) -> Iterator[None]:
        # For a test that aims at `allclose`, that is the kernel under test.
        if self._witness is None or (self._aim and self._aim.op == helper):
            yield
            return
        if not self._hidden:
            self._seen |= self._witness.look()
            self._witness.stop_corrupting()
        token = object()
        self._hidden.add(token)
        try:
            yield
        finally:
            if self._hidden == {token}:
                self._witness.look()
                self._corrupt(self._witness)
            self._hidden.discard(token)
