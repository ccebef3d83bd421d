"""Comparison helpers run kernels too: torch's `assert_close` runs `eq` and `all`. Those earn nothing."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from os import P_ALL, WEXITED, WNOHANG, WNOWAIT, waitid  # by name, since a fixture may mock the module's
from resource import RUSAGE_CHILDREN, getrusage
from typing import Any

from opgate.engine.witness import Sighting, Witness, evidence_of
from opgate.model import Cell, Evidence
from opgate.model.protocol import Probe
from opgate.model.tolerances import spell
from opgate.worker.existing.checks.helpers import watch_helpers, watch_white_lists
from opgate.worker.existing.checks.imports import watch_imports
from opgate.worker.existing.checks.recorder import Recorder
from opgate.worker.existing.tolerances import Tolerances

HELPERS = {
    "numpy.testing": "assert_allclose assert_array_equal assert_equal assert_almost_equal assert_array_almost_equal",
    "numpy": "allclose array_equal",
    "torch.testing": "assert_close assert_allclose",
    "torch.testing._comparison": "not_close_error_metas",  # behind the assertEqual of torch's own TestCase
    "torch": "allclose equal Tensor.allclose Tensor.equal",
    "paddle": "allclose equal_all Tensor.allclose Tensor.equal_all",
}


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
        self._inside = False
        self._tolerances = Tolerances()
        for module, names in HELPERS.items():
            if module.partition(".")[0] in ("numpy", framework):
                for name in names.split():
                    self._replace_helper(module, name)
        self._recorder = Recorder()
        watch_helpers(self._recorder, framework)
        watch_white_lists(self._recorder)
        watch_imports(self._recorder)

    def begin(self, aim: Cell | None, probe: Probe | None = None) -> None:
        """Start watching a run of a test. With a probe, one output of one kernel is wrong in that run."""
        self._seen = set()
        self._work_before = _children_work()
        self._aim = aim
        self._probe = probe
        self._tolerances = Tolerances()
        self._recorder.begin()
        if self._witness:
            self._witness.look()
            self._witness.changed()
            self._corrupt(self._witness)

    def begin_import(self) -> None:
        """Start watching the checks that a test file makes as it is imported."""
        self._recorder.begin()

    def end(self, uses: Iterable[str] = ()) -> Evidence:
        """Stop corrupting, and return the kernels that the test entered and the tolerances that it used.

        The checks of the fixtures and the file that the test `uses` count as its own.
        """
        evidence = Evidence()
        if self._witness:
            self._witness.stop_corrupting()
            evidence = evidence_of(self._seen | self._witness.look(), self._backend)
        return replace(
            evidence,
            shared=tuple(sorted(self._shared)),
            ran_process=self._shares_process or _children_work() != self._work_before or _has_children(),
            atol=spell(self._tolerances.atol),
            rtol=spell(self._tolerances.rtol),
            checks=str(self._recorder.end(uses)),
        )

    def share_all_so_far(self) -> None:
        """Note that any test may depend on the kernels that have run outside a test, as for an import."""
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

    def changed(self) -> bool:
        """Return whether an output was corrupted in the last run."""
        return self._witness is not None and self._witness.changed()

    def _corrupt(self, witness: Witness) -> None:
        if self._probe:
            witness.corrupt_output(self._probe.cell, self._probe.output, self._probe.corruption)

    def _replace_helper(self, module: str, name: str) -> None:
        *path, attribute = name.split(".")
        owner = functools.reduce(getattr, path, importlib.import_module(module))
        if hasattr(owner, attribute):
            setattr(owner, attribute, self._wrap(getattr(owner, attribute), module, attribute))

    def _wrap(self, helper: Callable[..., Any], module: str, name: str) -> Callable[..., Any]:
        @functools.wraps(helper)
        def unwatched(*args: Any, **kwargs: Any) -> Any:
            if not self._inside:
                self._tolerances.note(module, name, args, kwargs)
            # For a test that aims at `allclose`, that is the kernel under test.
            if self._witness is None or self._inside or (self._aim and self._aim.op == name):
                return helper(*args, **kwargs)
            self._seen |= self._witness.look()
            self._inside = True
            self._witness.stop_corrupting()
            try:
                return helper(*args, **kwargs)
            finally:
                self._witness.look()
                self._corrupt(self._witness)
                self._inside = False

        return unwatched
