"""The command that runs one test again."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from opgate.results.manifest import Manifest, SessionSpec

AGAIN = ".opgate/again"
"""Where a reproducing command writes, so that it does not replace the results that it is chasing."""


@dataclass(frozen=True)
class Reproducer:
    """Writes commands for one pipeline. `program` is how opgate is called."""

    program: str
    pipeline: Path

    def command(self, manifest: Manifest, test: str) -> str:
        """Return the command that runs a test of a session again."""
        spec = manifest.spec
        words = [self.program, "run", spec.session, "--test", manifest.pattern(test)]
        if spec.rehearsal:
            words.append("--rehearse")
        if spec.seed is not None:
            words += ["--seed", str(spec.seed)]
        words += ["--pipeline", str(self.pipeline)]
        return shlex.join([*words, *build_flags(spec), "--out", AGAIN])


def build_flags(spec: SessionSpec) -> list[str]:
    """Return the flags that choose the build on which a session ran."""
    words = ["--python", spec.python] if spec.python else []
    return [*words, *(f"--install={package}" for package in spec.install)]
