"""Runs a script or a module as Python itself would, with its kernel calls recorded or judged."""

import runpy
import sys
from pathlib import Path
from types import ModuleType

from opgate.model.spool import Spool
from opgate.worker.recording.comparing import compare_after_import, prepare_devices
from opgate.worker.recording.recorder import Recorder, follow_children


def run(words: list[str]) -> None:
    """Run `SCRIPT ARG…` or `-m MODULE ARG…`."""
    spool = Spool.from_environment()
    is_pytest = words[:2] == ["-m", "pytest"] and not spool.comparing
    if spool.comparing:
        prepare_devices(spool)
        compare_after_import(spool)
    else:
        recorder = Recorder(spool, keeps_all=not is_pytest)
    follow_children()
    is_module = words[0] == "-m"
    sys.path.insert(0, str(Path.cwd() if is_module else Path(words[0]).resolve().parent))
    sys.argv[:] = words[1:] if is_module else words
    if is_pytest:
        _run_pytest(recorder, words[2:])
    # Unlike runpy's public functions, this leaves `__main__` in place for exit handlers and for pickling.
    main = sys.modules["__main__"] = ModuleType("__main__")
    if is_module:
        runpy._run_module_as_main(words[1])  # type: ignore[attr-defined]
    else:
        script = Path(words[0]).absolute()
        main.__file__ = str(script)
        try:
            exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(main))
        except Exception as error:
            frames = error.__traceback__ and error.__traceback__.tb_next  # the script's own
            sys.excepthook(type(error), error.with_traceback(frames), frames)
            sys.exit(1)


def _run_pytest(recorder: Recorder, arguments: list[str]) -> None:
    import pytest

    from opgate.worker.recording.tests import PassingTests

    sys.exit(pytest.main(["-p", "no:opgate", *arguments], plugins=[PassingTests(recorder, resumes=True)]))
