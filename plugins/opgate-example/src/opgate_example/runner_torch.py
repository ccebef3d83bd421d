"""Runs ops on the example's torch device. With an extension that is installed, `TorchRunner` itself would do."""

import inspect
import sys
from pathlib import Path

from opgate.worker.torch import TorchRunner
from opgate_example.runner_install import EXTENSION


class ExampleTorchRunner(TorchRunner):
    """Tells stand-alone scripts where the extension was built."""

    def script_head(self) -> str:
        folder = Path(inspect.getfile(sys.modules[EXTENSION])).parent
        return f"import sys\n\nsys.path.append({str(folder)!r})\n\n"
