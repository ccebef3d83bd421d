"""One backend made ready on this host: its devices, its interpreter, its workers and its claims."""

import os
import shutil
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from opgate.claims.declared import load_claims
from opgate.model import Build, Cell, Detection, Device, DType, Health, UsageError, matches, unknown
from opgate.pipeline.document import Name
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig, CatalogSuite, CommandSuite, Devices, Evidence, PytestSuite, Suite
from opgate.plan.devices import detect, host_of
from opgate.plan.files import working_folder
from opgate.plugin import Install, RunnerRef, loader
from opgate.run import events
from opgate.run.environment import is_framework, provision
from opgate.run.leases import Cards, Lease
from opgate.run.secrets import redact
from opgate.run.worker import Launch, Worker

CATALOG_ENV = {"MALLOC_PERTURB_": "165"}  # uninitialised output is the same wrong value every time

E = TypeVar("E")


class Bench:
    def __init__(
        self, pipeline: Pipeline, name: str, python: str | None, say: Callable[[str], None], install: Sequence[str] = ()
    ) -> None:
        self.pipeline, self.name = pipeline, name
        # A rehearsal uses the cpu backend, also where the pipeline does not.
        self.config = pipeline.backend(name) if name in pipeline.config.backends else BackendConfig(dtypes=())
        self.witness = pipeline.config.gate.evidence is not Evidence.NONE
        self._python, self._say, self._install = python, say, install
        self._workers: dict[str, Worker] = {}
        self._varied: dict[str, tuple[Device, ...]] = {}
        self._lock = threading.Lock()
        self._closed = False

    @property
    def hooks(self) -> loader.Backend:
        return loader.load(self.name)

    @cached_property
    def detection(self) -> Detection:
        return detect(self.name, self.config)

    def variant_env(self, variant: str) -> dict[str, str]:
        return self.config.variants[Name(variant)].env if variant else {}

    def devices_under(self, variant: str) -> tuple[Device, ...]:
        """A variant's environment may change what a device can do."""
        if variant and variant not in self._varied:
            self._varied[variant] = loader.detect(self.name, host_of(self.config, self.variant_env(variant))).devices
        return self._varied[variant] if variant else self.detection.devices

    @cached_property
    def python(self) -> Path:
        base = None
        if self._python:
            base = Path(shutil.which(self._python) or self._python).absolute()
        elif named := self.config.python:
            base = Path(("/" not in named and shutil.which(named)) or self.pipeline.resolve(named))
        if base and not self._install:
            return base
        framework = self.pipeline.config.framework
        default = self.hooks.install(framework, self.detection.devices[0])
        packages = self.config.install or (default.packages if default else ())
        if self._install:  # in place of the framework, and beside whatever else the pipeline installs
            given = (
                str(Path(each).absolute()) if each.endswith(".whl") and "://" not in each else each
                for each in self._install
            )
            packages = (*given, *(each for each in self.config.install if not is_framework(each)))
        if not packages:
            raise UsageError(f"backend {self.name} has no default build of {framework}; give it `install` or `python`")
        if any(isinstance(suite, PytestSuite) for suite in self.suites.values()):
            packages = (*packages, "pytest")
        install = Install(packages, default.index if default else None)
        return provision(install, framework, self.pipeline.resolve("."), self._say, base)

    @cached_property
    def runner(self) -> RunnerRef:
        return self.hooks.runner(self.pipeline.config.framework, self.detection.devices[0])

    @cached_property
    def cards(self) -> Cards:
        return Cards(self.name, self.detection.devices, self.config.jobs_per_device, self._say)

    @cached_property
    def suites(self) -> dict[str, Suite]:
        sessions = (each for each in self.pipeline.sessions.values() if each.backend == self.name)
        return {name: self.pipeline.suite(name) for session in sessions for name in session.suites}

    @property
    def needs_framework(self) -> bool:
        return self.witness or not self.suites or not all(isinstance(s, CommandSuite) for s in self.suites.values())

    def worker(self, suite: str | None = None, devices: Sequence[Device] = (), variant: str = "") -> Worker:
        """The worker for a suite on these cards, by default all. It is started once, and again if it has died."""
        if suite is None:  # any that holds the framework will do
            suite = next((name for name, each in self.suites.items() if not isinstance(each, CommandSuite)), "")
        launch = self._launch(self.pipeline.suite(suite) if suite else CatalogSuite(), devices, variant)
        with self._lock:
            if self._closed:
                raise InterruptedError
            if (key := repr(launch)) in self._workers and not self._workers[key].alive:
                self._workers.pop(key).close()
            if key not in self._workers:
                self._workers[key] = Worker(launch)
            return self._workers[key]

    def _launch(self, suite: Suite, devices: Sequence[Device], variant: str) -> Launch:
        framework, own = self.pipeline.config.framework, {} if isinstance(suite, CatalogSuite) else suite.env
        env = {
            **self.config.env,
            **own,
            **self.variant_env(variant),
            **self.hooks.pin(devices or self.detection.devices),
        }
        if isinstance(suite, CommandSuite):
            return Launch(Path(sys.executable), framework, self.name, RunnerRef("opgate"), env, witness=False)
        launch = Launch(self.python, framework, self.name, self.runner, env, self.witness)
        if isinstance(suite, CatalogSuite):
            return replace(launch, env={**CATALOG_ENV, **env})
        # In the environment, so that the interpreters which a test starts find them too.
        folders = [*map(self.pipeline.locate, suite.pythonpath), env.get("PYTHONPATH") or os.environ.get("PYTHONPATH")]
        env["PYTHONPATH"] = os.pathsep.join(str(each) for each in folders if each) or None
        env.setdefault("PYTEST_ADDOPTS", None)  # a `-k` left in the shell would drop tests unseen
        imports = {"preload": suite.preload, "setup": suite.setup}
        return replace(launch, env=env, suite=imports, cwd=working_folder(self.pipeline, suite))

    def ask(self, request: Mapping[str, Any], kind: type[E], suite: str | None = None) -> E:
        """Put a question to the build. It runs no kernel, so it needs no lease."""
        return self.worker(suite).ask({**request, "cards": len(self.detection.devices)}, kind)

    def lease(self, wanted: Devices) -> AbstractContextManager[Lease]:
        # Without a way to confine a job to its cards, it could touch any.
        with self._lock:  # two threads must not each make their own
            cards = self.cards
        return cards.lease(wanted if self.hooks.pin(self.detection.devices) else "all")

    def drain_unfit(self, lease: Lease, stuck: bool) -> bool:
        """Check the cards after a fault. True if one of them is unfit."""
        for device in (each for each in lease.devices if not each.shared):
            health = (
                Health(False, "a process on it cannot be killed")
                if stuck
                else self.hooks.health(host_of(self.config), device)
            )
            if not health.fit:
                self.cards.drained.setdefault(device, redact(health.reason))
        return any(device in self.cards.drained for device in lease.devices)

    @cached_property
    def described(self) -> events.Described:
        if not self.needs_framework:
            return events.Described(Build(self.pipeline.config.framework, "not loaded", ""), None, "it is not needed")
        return self.ask({"task": "describe"}, events.Described)

    @cached_property
    def claims(self) -> dict[str, tuple[DType, ...]]:
        if self.config.claims:
            return load_claims(self.pipeline.resolve(self.config.claims))
        if self.described.claims is None and self.witness:
            fix = f"give {self.name} a `claims` file of `op: [dtypes]` lines"
            raise UsageError(f"{self.pipeline.path}: {self.described.build.framework} cannot list its kernels; {fix}")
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
            if "cards" in vars(self):
                self.cards.close()
            while self._workers:
                self._workers.popitem()[1].close()
