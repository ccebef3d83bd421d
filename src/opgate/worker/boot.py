"""The script that starts a worker in an interpreter where opgate is not installed.

It makes the lent packages importable, and nothing that lies beside them in the controller's environment.
"""

import json
import sys
from importlib.machinery import ModuleSpec, PathFinder

LENT_PARTS = ("model", "catalog", "worker")


class Lender:
    def __init__(self, folders: "dict[str, str]") -> None:
        self.folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        package, _, rest = name.partition(".")
        if package == "opgate" and rest and rest.partition(".")[0] not in LENT_PARTS:
            raise ImportError(f"{name} is not lent to workers; import from opgate.worker or opgate.catalog", name=name)
        return PathFinder.find_spec(name, [self.folders[name]]) if name in self.folders else None


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("opgate's worker needs Python 3.10 or newer; use a newer interpreter")
    settings = json.loads(sys.argv[1])
    sys.path[:] = [entry for entry in sys.path if entry != settings["own_folder"]]
    sys.meta_path.insert(0, Lender(settings["lent"]))
    from opgate.worker.server import serve

    serve(settings)


if __name__ == "__main__":
    main()
