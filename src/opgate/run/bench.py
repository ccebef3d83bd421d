"""One backend made ready on this host: its devices, its interpreter, its workers and its claims."""

import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from opgate.model import Cell, Detection, DType, Status, UsageError, matches, unknown
from opgate.pipeline.load import Pipeline
from opgate.pipeline.schema import Evidence
from opgate.plugin import Host, Install, loader
from opgate.run import events
from opgate.run.environment import provision
from opgate.run.worker import Launch, Worker


class Bench:
    def __init__(self, pipeline: Pipeline, name: str, python: str | None, say: Callable[[str], None]) -> None:
        self.pipeline, self.name, self.config = pipeline, name, pipeline.backend(name)
        self._python, self._say = python, say
        self._workers: dict[tuple[tuple[str, str | None], ...], Worker] = {}
        self._lock = threading.Lock()
        self._closed = False

    @cached_property
    def detection(self) -> Detection:
        found = loader.detect(self.name, Host(env={**Host().env, **self.config.env}))
        if found.status is not Status.USABLE:
            return found
        arches = sorted({device.arch for device in found.devices})
        if self.config.arch is None:
            if len(arches) > 1:
                return Detection.unusable(f"this host mixes {' and '.join(arches)}; choose one with `arch`")
            return found
        devices = [device for device in found.devices if device.arch.lower() == self.config.arch]
        if not devices:
            return Detection.unusable(f"the pipeline asks for {self.config.arch}; this host has {', '.join(arches)}")
        return Detection.usable(devices, found.reason)

    @cached_property
    def python(self) -> Path:
        if self._python:
            return Path(shutil.which(self._python) or self._python).absolute()
        if named := self.config.python:
            return Path(("/" not in named and shutil.which(named)) or self.pipeline.resolve(named))
        framework = self.pipeline.config.framework
        default = loader.load(self.name).install(framework, self.detection.devices[0])
        if self.config.install:
            default = Install(self.config.install, default.index if default else None)
        if default is None:
            raise UsageError(f"backend {self.name} has no default build of {framework}; give it `install` or `python`")
        return provision(default, framework, self.pipeline.resolve("."), self._say)

    def worker(self, env: Mapping[str, str | None] | None = None) -> Worker:
        """The worker for this environment. It is started once, and again if it has died."""
        merged = {**self.config.env, **(env or {})}
        key = tuple(sorted(merged.items()))
        with self._lock:
            if self._closed:
                raise InterruptedError
            if key in self._workers and not self._workers[key].alive:
                self._workers.pop(key).close()
            if key not in self._workers:
                config = self.pipeline.config
                runner = loader.load(self.name).runner(config.framework, self.detection.devices[0])
                witness = config.gate.evidence is not Evidence.NONE
                self._workers[key] = Worker(Launch(self.python, config.framework, self.name, runner, merged, witness))
            return self._workers[key]

    @cached_property
    def described(self) -> events.Described:
        return self.worker().ask({"task": "describe"}, events.Described)

    @cached_property
    def claims(self) -> dict[str, tuple[DType, ...]]:
        by_op: dict[str, list[DType]] = defaultdict(list)
        for op, dtype in self.described.claims or ():
            by_op[op].append(dtype)
        return {op: tuple(dtypes) for op, dtypes in by_op.items()}

    @cached_property
    def claimed(self) -> set[Cell]:
        """The claims that the pipeline's `ops` leave."""
        for pattern in self.config.ops:
            if self.claims and not any(matches(op, [pattern]) for op in self.claims):
                hint = unknown("op", pattern, self.claims)
                raise UsageError(f"{self.pipeline.path}: `ops` of {self.name} matches no claim: {hint}")
        ops = [op for op in self.claims if matches(op, self.config.ops)]
        return {Cell(self.name, op, dtype) for op in ops for dtype in self.claims[op]}

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._workers:
                self._workers.popitem()[1].close()
