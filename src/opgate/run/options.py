"""The flags of a run."""

import os
import shlex
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path

from opgate.gate.baseline import load_baseline
from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.report.publish import Publisher
from opgate.results import files
from opgate.results.manifest import Selection, Shard


@dataclass(frozen=True, kw_only=True)
class Options:
    out: Path = files.DEFAULT_OUT
    python: str | None = None
    install: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    slots: int | None = None
    shard: Shard | None = None
    rehearse: bool = False
    resume: bool = False
    last_failed: bool = False
    changed: str | None = None
    baseline: Path | None = None
    json: bool = False

    @classmethod
    def of(cls, flags: Namespace) -> "Options":
        """A command may lack some of the flags."""
        given = vars(flags)
        if given.get("last_failed") and (given["test"] or given["resume"] or given["shard"]):
            raise UsageError("--last-failed chooses the tests itself; drop --test, --resume and --shard")
        out = flags.out or files.DEFAULT_OUT
        return cls(
            out=out / files.REHEARSAL if given.get("rehearse") else out,
            install=tuple(given.get("install") or shlex.split(os.environ.get("OPGATE_INSTALL", ""))),
            selection=Selection(tuple(given.get("op", ())), tuple(given.get("test", ()))),
            slots=given.get("jobs"),
            shard=Shard(*given["shard"]) if given.get("shard") else None,
            **{key: given[key] for key in _AS_THEY_ARE if key in given},
        )

    def publisher(self, pipeline: Pipeline | None) -> Publisher:
        baseline = load_baseline(self.baseline, pipeline, [self.out]) if self.baseline else None
        return Publisher(pipeline, self.out, baseline, self.json)


_AS_THEY_ARE = ("python", "rehearse", "resume", "last_failed", "changed", "baseline", "json")
