"""The script that starts a worker in an interpreter where opgate is not installed.

It makes the lent packages importable, and nothing that lies beside them in the controller's environment.
"""

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

LENT_PARTS = ("model", "engine", "catalog", "worker")


class Lender:
    """An import hook that finds the lent packages in the controller's folders."""

    def __init__(self, folders: "dict[str, str]") -> None:
        self.folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        """Return the spec of a lent package, or None to leave a module to the other finders."""
        package, *parts = name.split(".")
        if package == "opgate" and parts and parts[0] not in LENT_PARTS:
            raise ImportError(f"{name} is not lent to workers; import from opgate.worker or opgate.catalog", name=name)
        if name not in self.folders:
            return None
        return PathFinder.find_spec(name, [self.folders[name]])


def main() -> None:
    """Serve the controller, or record a workload.

    The arguments are the control socket, the lent packages and the worker's settings; or `record`, the lent packages
    and the workload's command line.
    """
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("opgate's worker needs Python 3.10 or newer; use a newer interpreter")
    control, lent, *rest = sys.argv[1:]
    own_folder = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != own_folder]
    sys.meta_path.insert(0, Lender(json.loads(lent)))
    if control == "record":
        from opgate.worker.recording.workload import run

        run(rest)
        return
    from opgate.model.protocol import WorkerSettings
    from opgate.worker.server.fork import serve

    serve(int(control), WorkerSettings(**json.loads(rest[0])))


if __name__ == "__main__":
    main()
