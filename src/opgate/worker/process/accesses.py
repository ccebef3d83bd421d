"""Logs the files that a job opens, so that --resume and a Dask client know what its results depend on.

An audit hook sees all that Python opens, and replaces no function. It cannot see what compiled code opens.
"""

# Functions are imported by name, so that a fixture which mocks one does not reach them.
import os
import sys
import sysconfig
import threading
from json import dumps
from os import fsdecode, fstat, getcwd, write
from time import time_ns
from types import FrameType
from typing import Any

from opgate.model.access import ABSENT, Access, AccessKind, AccessLog, file_state
from opgate.model.secrets import redact

_READS = {"ctypes.dlopen", "sqlite3.connect"}
_LISTINGS = {"os.listdir", "os.scandir"}
_SPAWNS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
_EVENTS = {"open", "import", "os.rename", "os.remove", *_READS, *_LISTINGS, *_SPAWNS}
_SPAWNING_MODULES = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
"""These start a program with no event of its own, and are imported only to do so."""
_CACHES = ("/.pytest_cache/", "/.hypothesis/")
_OWN_FOLDER = __file__.rsplit("/", 3)[0] + "/"
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"


class AccessWatcher:
    """Starts in the fork server. What the server read as it loaded counts for each job."""

    def __init__(self, cache: str) -> None:
        # The controller has stamps of the installed packages.
        packages = [f"{entry}/" for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
        self._installed = (_STANDARD_LIBRARY, _OWN_FOLDER, *packages)
        self._passed_over = (*self._installed, f"{cache or os.devnull}/", "/proc/", "/sys/", "/dev/")
        self._started = time_ns()
        self._seen: dict[tuple[AccessKind, str], Access] = {}
        self._emptied: set[str] = set()
        """These hold only what this process has written."""
        self._job = ""
        self._descriptor = -1
        self._inode = 0
        self._busy: set[int] = set()
        sys.addaudithook(self._hook)

    def log_to(self, log: AccessLog) -> None:
        """In a job's process, log all that was seen so far, and from now on each access as it happens."""
        self._busy.add(threading.get_ident())
        if self._job:  # the process has run another job
            os.close(self._descriptor)
        self._job = log.job
        self._descriptor = os.open(log.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self._inode = fstat(self._descriptor).st_ino
        for access in (*self._seen.values(), Access("", AccessKind.WATCHED)):
            self._write(access)
        self._busy.clear()

    def _hook(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        thread = threading.get_ident()
        if thread in self._busy:
            return
        self._busy.add(thread)
        try:
            self._follow(event, arguments)
        except Exception:  # an error would reach the test. Most are bad arguments, which the call itself refuses next
            pass
        finally:
            self._busy.discard(thread)

    def _follow(self, event: str, arguments: tuple[Any, ...]) -> None:
        target = arguments[0]
        if event == "open":
            flags = arguments[2]
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL | os.O_DIRECTORY):
                self._note(AccessKind.READ, target)
            if flags & (os.O_WRONLY | os.O_RDWR):
                self._note(AccessKind.WROTE, target, is_emptied=bool(flags & (os.O_TRUNC | os.O_EXCL)))
        elif event in _SPAWNS or (event == "import" and target in _SPAWNING_MODULES):
            if self._is_started_by_test():
                self._add(Access("", AccessKind.SPAWNED))
        elif event == "import":
            self._note(AccessKind.READ, arguments[1])  # an extension module
        elif event in _LISTINGS:
            if not _is_looking_for_modules():
                self._note(AccessKind.READ, target or ".", may_be_folder=True)
        elif event in _READS:
            self._note(AccessKind.READ, target)
        elif arguments[-1] == -1:  # otherwise the name is relative to an open folder, as in `shutil.rmtree`
            for name in arguments[:2]:
                self._note(AccessKind.WROTE, name)

    def _note(self, kind: AccessKind, name: Any, may_be_folder: bool = False, is_emptied: bool = False) -> None:
        if name is None or isinstance(name, int):
            return
        path = fsdecode(name)
        if not path.startswith("/"):
            path = f"{getcwd()}/{path}"  # noqa: PTH109
        folder, is_compiled, file = path.partition("/__pycache__/")
        if is_compiled:  # Python does not open the source of a module that it has compiled before
            if kind is AccessKind.WROTE:
                return
            path = f"{folder}/{file.partition('.')[0]}.py"
        if (kind, path) in self._seen or path in self._emptied:
            return
        if is_emptied:
            self._emptied.add(path)
        if f"{path}/".startswith(self._passed_over) or any(cache in path for cache in _CACHES):
            return
        state, changed = file_state(path) if kind is AccessKind.READ else ("", 0)
        is_folder = state not in ("", ABSENT) and " " not in state
        if may_be_folder or not is_folder:
            self._add(Access("", kind, path, state, changed >= self._started))

    def _add(self, access: Access) -> None:
        self._seen[access.kind, access.path] = access
        self._write(access)

    def _write(self, access: Access) -> None:
        # A daemon closes all descriptors, and this number may then be one of its own files.
        if self._job and fstat(self._descriptor).st_ino == self._inode:
            path = redact(access.path).encode(errors="replace").decode()
            line = dumps(access._replace(job=self._job, path=path))
            write(self._descriptor, f"\n{line}".encode())

    def _is_started_by_test(self) -> bool:
        """Return False for a program that an installed package starts as it is imported, or opgate as it compiles."""
        file = ""
        frame: FrameType | None = sys._getframe()
        while frame:
            caller = frame.f_code.co_filename
            if caller.startswith("<frozen importlib"):
                return not file.startswith(self._installed)
            if "/_pytest/" in caller:
                return True
            file = caller
            frame = frame.f_back
        return not file.startswith(_OWN_FOLDER)  # otherwise it is a thread of a test


def _is_looking_for_modules() -> bool:
    """Return whether Python's import system or pytest lists a folder. They list many in which nothing is read."""
    frame: FrameType | None = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        if "importlib" in file or "/_pytest/" in file:
            return True
        is_standard = file.startswith(("<frozen", _STANDARD_LIBRARY)) and "-packages/" not in file
        if not is_standard and file != __file__:
            return False
        frame = frame.f_back
    return False
