"""One backend made ready on this host."""

import os
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from opgate.model import Build, Cell, Device, Status, UsageError, matches
from opgate.model.patterns import is_glob
from opgate.model.protocol import Assignment, Describe, Described, Done, Request, TryBuild, WorkerSettings
from opgate.model.secrets import redact
from opgate.model.speed import OtherBuild
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig, EvidenceLevel
from opgate.plugin import Install, RunnerRef, loader
from opgate.plugin.any_device import AnyDevice
from opgate.results.files import home
from opgate.run.backend.claims import Claims, declared_claims, with_custom_ops, with_entries
from opgate.run.backend.probing import Prober
from opgate.run.backend.witness_check import witness_fault
from opgate.run.builds.environment import is_framework, provision
from opgate.run.builds.file_stamps import Stamps, stamps_of
from opgate.run.builds.interpreter import import_paths, named_interpreter, preferred_interpreter
from opgate.run.builds.other_build import LOADING_VARIABLES
from opgate.run.builds.requirements import read_entries
from opgate.run.builds.variables import steering_variables
from opgate.run.cards.hardware import Hardware
from opgate.run.project.importing import Imported, import_for_ops, unread_files
from opgate.run.project.own_ops import OwnOps
from opgate.run.workers.worker import Launch, Worker, WorkerPool, lent_packages
from opgate.suites.base import Suite, WorkerSetup

E = TypeVar("E")

MAX_REASON = 300


class BackendRuntime:
    """Joins a backend's hardware, interpreter, workers and claims. Each is made when it is first needed."""

    def __init__(
        self,
        pipeline: Pipeline,
        name: str,
        python: str | None = None,
        wheels: Sequence[str] = (),
        witness: bool = True,
        withheld: Sequence[str] = (),
    ) -> None:
        """The workers do not get the variables that `withheld` names."""
        self.pipeline = pipeline
        self.name = name
        # A rehearsal uses the cpu backend, also where the pipeline does not.
        self.config = pipeline.backend(name) if name in pipeline.config.backends else BackendConfig(dtypes=())
        check = pipeline.check
        if check and not check.has_plugin:
            loader.stand_in(name, AnyDevice(name, check.card))
        self.hardware = Hardware(name, self.config, check.card if check and check.has_plugin else None)
        self._witness = witness and pipeline.config.gate.evidence is not EvidenceLevel.NONE
        self._python_flag = python
        self._wheels = wheels
        self._withheld = withheld
        self._workers = WorkerPool()
        self._other_builds: dict[str, BackendRuntime] = {}
        self._import_paths: dict[str, list[Path]] = {}
        self._stamps: dict[Path, Stamps] = {}
        self._stamps_lock = threading.Lock()
        self._prober_lock = threading.Lock()
        self._suites: dict[str, Suite] = {}
        for session in pipeline.sessions.values():
            if session.backend == name:
                self._suites |= {suite: pipeline.suite(suite) for suite in session.suites}

    def narrow_to(self, pipeline: Pipeline) -> None:
        """Go on with a pipeline that differs only in having fewer ops and dtypes, and keep the workers."""
        self.pipeline = pipeline
        self.config = pipeline.backend(self.name)

    @cached_property
    def python(self) -> Path:
        """Return the interpreter that holds the framework, and install the backend's build if need be."""
        named = named_interpreter(self.pipeline, self.config, self._python_flag)
        if named and not self._wheels:
            return named
        framework = self.pipeline.config.framework
        extras: set[str] = set()
        for suite in self._suites.values():
            extras.update(suite.packages)
        needed = [framework, "numpy", *sorted(extras)]
        preferred = None if self._wheels else preferred_interpreter(self.pipeline, self.config, needed)
        if preferred:
            return preferred
        default = loader.load(self.name).install(framework, self.hardware.devices[0]) or Install(())
        packages = list(self.config.install or default.packages)
        if self._wheels:  # they take the place of the pipeline's framework
            packages = [word for entry in read_entries(self._wheels, Path.cwd()) for word in entry.words]
            packages += [package for package in self.config.install if not is_framework(package)]
        if not packages:
            raise UsageError(f"backend {self.name} has no default build of {framework}; give it `install` or `python`")
        install = Install((*packages, *sorted(extras)), default.index)
        return provision(install, framework, self.pipeline.resolve("."), base=named)

    @cached_property
    def runner(self) -> RunnerRef:
        """Return the runner that the plugin names for the pipeline's framework."""
        return loader.load(self.name).runner(self.pipeline.config.framework, self.hardware.devices[0])

    @property
    def needs_framework(self) -> bool:
        """Return whether the framework must be loaded: for the witness and the claims, or for a suite."""
        return self._witness or not self._suites or any(suite.needs_framework for suite in self._suites.values())

    @cached_property
    def described(self) -> Described:
        """Return what the build says of itself, once it has shown that it runs on the card."""
        if not self.needs_framework:
            return Described(Build(self.pipeline.config.framework, "not loaded", ""), None, "it is not needed")
        described = self.ask(Describe(self.op_modules), Described)
        if described.wants_trial:
            with self.hardware.lease(1) as lease:
                self.worker(None, lease.devices).ask(Assignment(TryBuild(), len(lease.devices)), Done)
        return described

    @property
    def is_probed(self) -> bool:
        """Return whether the dtypes of the backend's claims come from trial calls."""
        return not self._declared_claims and self.config.own_ops is None and bool(self.described.registered)

    @cached_property
    def ops(self) -> Collection[str]:
        """Return the ops that the backend has a kernel for."""
        if not self.is_probed:
            return self._listed_claims
        registered: Claims = dict.fromkeys((*self.described.registered, *sorted(self.custom_ops)), ())
        return with_entries(registered, self.described.entries).keys()

    @property
    def claims(self) -> Claims:
        """Return all the dtypes that the backend claims for each op. That may mean to probe every op."""
        return {op: dtypes for op, dtypes in self.dtypes_of(self.ops).items() if dtypes}

    def dtypes_of(self, needed: Collection[str]) -> Claims:
        """Return the dtypes of the `needed` ops, and of all others if that takes no trial call."""
        if not self.is_probed:
            return self._listed_claims
        with self._prober_lock:  # sessions are planned side by side
            prober = self._prober
        probed = prober.dtypes([op for op in self.described.registered if op in needed])
        claims = with_entries(probed, [entry for entry in self.described.entries if entry.kernel in needed])
        preloaded = with_custom_ops({}, self.custom_ops.intersection(needed), self.config.dtypes)
        return preloaded | claims

    @cached_property
    def _listed_claims(self) -> Claims:
        if self.pipeline.check:
            return with_entries({}, self.described.entries, claim_all=True)
        if self.own_ops:
            loaded = [*self.custom_ops, *self.described.imported_ops, *self._imported.ops]
            of_build = [op for op in self.described.registered if "::" in op]
            entries = with_entries({}, self.described.entries, claim_all=True)
            return with_custom_ops(entries, self.own_ops.claimed(loaded, of_build), self.config.dtypes)
        if self._declared_claims:
            # A claims file can be read on a host without the card or the framework.
            can_ask = self.op_modules and self.hardware.detection.status is Status.USABLE
            return with_entries(self._declared_claims, self.described.entries if can_ask else ())
        if self.described.claims is None and not self._witness:
            return {}
        if self.described.claims is None:
            fix = f"give {self.name} a `claims` file of `op: [dtypes]` lines"
            raise UsageError(f"{self.pipeline.path}: {self.described.build.framework} cannot list its kernels; {fix}")
        claims: Claims = {}
        for op, dtype in self.described.claims or ():
            claims[op] = (*claims.get(op, ()), dtype)
        return with_custom_ops(with_entries(claims, self.described.entries), self.custom_ops, self.config.dtypes)

    @cached_property
    def own_ops(self) -> OwnOps | None:
        """Return what the backend's `own_ops` stand for, if it has that key."""
        if self.config.own_ops is None or self.pipeline.check:
            return None
        return OwnOps(self.config.own_ops, self.pipeline.config.framework, self.pipeline.resolve("."))

    @property
    def unread_modules(self) -> dict[str, str]:
        """Return the files that define ops which could not be claimed, each with the reason and the fix."""
        if not self.own_ops:
            return {}
        return unread_files(self.own_ops, self.ops, self._imported, self.described.defining_lines)

    @cached_property
    def _imported(self) -> Imported:
        """Import the modules that compute their ops' names, apart from the tests."""
        suites = [suite for suite in self._suites.values() if suite.needs_framework]
        if not self.own_ops or not self._witness or not suites:
            return Imported()
        folders = self.pipeline.folders
        suite = max(suites, key=lambda suite: len(suite.import_folders(folders)))
        modules = list(self.own_ops.modules_to_ask(suite.import_folders(folders)))
        return import_for_ops(modules, partial(self._described_after, suite))

    def _described_after(self, suite: Suite, modules: Sequence[str]) -> Described:
        """Ask a worker that imports some modules after a suite's own `preload`."""
        launch = self._launch(suite, self.hardware.devices, "")
        preload = dict.fromkeys((*launch.settings.preload, *modules))  # with no new module, the suite's worker serves
        settings = replace(launch.settings, preload=tuple(preload))
        worker = self._workers.get(Launch(launch.python, settings, launch.env, launch.cwd), 0)
        return worker.ask(Assignment(Describe(()), len(self.hardware.devices)), Described)

    @cached_property
    def custom_ops(self) -> frozenset[str]:
        """Return the ops without dtypes that the plugin, an op module or any suite's `preload` loads.

        A torch library may register many ops that are not the project's, so there only those that are named count.
        """
        ops = set(self.described.custom_ops)
        if self.described.claims is not None:
            return frozenset(ops.union(*(described.custom_ops for described in self._after_preloads())))
        named = self._named_and_not_loaded()
        for described in self._after_preloads() if named else ():
            loaded = set(described.registered).difference(self.described.registered)
            ops.update(op for op in loaded if matches(op, named))
        return frozenset(ops)

    def _after_preloads(self) -> Iterator[Described]:
        """Yield what the build says of itself in the worker of each suite that has a `preload`."""
        for suite in self._suites.values() if self._witness else ():
            if getattr(suite, "preload", ()):
                with suppress(UsageError):  # the suite's own sessions report it
                    yield self.ask(Describe(()), Described, suite)

    def _named_and_not_loaded(self) -> list[str]:
        """Return the names and globs of torch's custom ops that the pipeline or an entry has, and the build lacks."""
        names = [*self.config.ops, *self.described.lacking, *(entry.kernel for entry in self.described.entries)]
        lacking = [
            name for name in names if "::" in name and not any(matches(op, [name]) for op in self.described.registered)
        ]
        return [*lacking, *filter(is_glob, self.config.own_ops or ())]

    @cached_property
    def _prober(self) -> Prober:
        worker = partial(self.worker, None)
        return Prober(self.name, self.hardware, worker, self.op_modules, self._all_that_decides_dtypes())

    def _all_that_decides_dtypes(self) -> object:
        """Return the build, the kind of device, the variables and the stamps of all code that a worker may load."""
        paths = [Path(module).parent for module in self.op_modules]
        for suite in self._suites.values():
            paths += [*self.installed(suite), *suite.import_folders(self.pipeline.folders)]
        code = [self.stamps(path).code for path in sorted(set(paths))]
        device = self.hardware.devices[0]
        variables = (self.config.env, steering_variables(self.name))
        return self.described, self.runner, device.model, device.arch, variables, code

    @cached_property
    def op_modules(self) -> tuple[str, ...]:
        modules: list[str] = []
        for suite in self._suites.values():
            modules += suite.op_modules(self.pipeline.folders)
        return tuple(modules)

    @cached_property
    def _declared_claims(self) -> Claims | None:
        return declared_claims(self.pipeline, self.name) if self.config.claims else None

    def cells_in(self, claims: Claims) -> frozenset[Cell]:
        """Return those of some claims that the pipeline's `ops` leave."""
        cells = []
        for op, dtypes in claims.items():
            if matches(op, self.config.ops):
                cells += [Cell(self.name, op, dtype) for dtype in dtypes]
        return frozenset(cells)

    @cached_property
    def no_witness(self) -> str:
        """Return why the backend has no witness, or nothing once the witness has been tried on the device."""
        if self.described.no_witness or self.pipeline.check:  # the trial needs the built-in catalog
            return self.described.no_witness
        dtypes = tuple(dtype for dtype in self.config.dtypes if dtype in self.hardware.devices[0].dtypes)
        # Probing would cost more than passing over the kernels that refuse a dtype.
        claims = dict.fromkeys(self.ops, dtypes) if self.is_probed else self.claims
        claimed = frozenset(Cell(self.name, op, dtype) for op in claims for dtype in claims[op])
        with self.hardware.lease(1) as lease:
            fault = witness_fault(self.worker(None, lease.devices), lease, claimed, dtypes)
        return " ".join(redact(fault).split())[:MAX_REASON]

    def worker(
        self,
        suite: Suite | None = None,
        devices: Sequence[Device] = (),
        variant: str = "",
        witness: bool = True,
        copy: int = 0,
    ) -> Worker:
        """Return the worker for a suite on these cards. By default, any that holds the framework, on all cards."""
        if suite is None:
            with_framework = [each for each in self._suites.values() if each.needs_framework]
            suite = with_framework[0] if with_framework else None
        return self._workers.get(self._launch(suite, devices or self.hardware.devices, variant, witness), copy)

    def with_build(self, build: OtherBuild) -> "BackendRuntime":
        """Return the same backend with another build of the framework. It is closed with this one."""
        if repr(build) not in self._other_builds:
            env = self.config.env | build.env
            config = replace(self.config, install=build.install, python=build.python, prefer_python=None, env=env)
            pipeline = self.pipeline.with_backend(self.name, config)
            withheld = [name for name in LOADING_VARIABLES if name not in build.env]
            self._other_builds[repr(build)] = BackendRuntime(pipeline, self.name, withheld=withheld)
        return self._other_builds[repr(build)]

    def ask(self, request: Request, answer: type[E], suite: Suite | None = None) -> E:
        """Put a question to the build. A question runs no kernel, so it needs no lease."""
        return self.worker(suite).ask(Assignment(request, len(self.hardware.devices)), answer)

    def installed(self, suite: Suite, python: Path | None = None) -> list[Path]:
        """Return the folders of an interpreter's packages. By default it is the backend's, with what it is lent."""
        launch = self._launch(suite, self.hardware.devices, "")
        folders = []
        if python is None:
            python = self.python
            for package, folder in lent_packages(launch.settings).items():
                folders += [Path(folder, package), Path(folder, f"{package}.py")]
        key = repr((python, launch.env))
        if key not in self._import_paths:
            self._import_paths[key] = import_paths(python, self.pipeline.config.framework, launch.env)
        return folders + self._import_paths[key]

    def stamps(self, path: Path) -> Stamps:
        """Return the stamps of the files under a path, as they were when this run first looked."""
        with self._stamps_lock:
            if path not in self._stamps:
                # The pipeline has a digest of its own, and waivers may change.
                ignored = [self.pipeline.path, home(), *self.pipeline.waiver_files, *self.pipeline.written_by_gate]
                self._stamps[path] = stamps_of(path, frozenset(map(os.path.realpath, ignored)))
            return self._stamps[path]

    def close(self) -> None:
        """End the workers, and with them every running job."""
        self.hardware.close()
        self._workers.close()
        for other in list(self._other_builds.values()):
            other.close()

    def _launch(self, suite: Suite | None, devices: Sequence[Device], variant: str, witness: bool = True) -> Launch:
        env: dict[str, str | None] = dict(self.config.env)
        if suite:
            env |= suite.variables()
        env |= self.hardware.variant_env(variant)
        env |= dict.fromkeys(self._withheld)
        env |= loader.load(self.name).pin(devices)
        setup = suite.worker_setup(self.pipeline.folders, env) if suite else WorkerSetup(env)

        framework = self.pipeline.config.framework
        if suite and not suite.needs_framework:
            settings = WorkerSettings(framework=framework, backend=self.name, runner="")
            return Launch(Path(sys.executable), settings, setup.env, setup.cwd)
        python = self.python
        settings = WorkerSettings(
            framework=framework,
            backend=self.name,
            runner=self.runner.path,
            options=self.runner.options,
            prepare=self.runner.prepare,
            fork=self.runner.fork,
            witness=self._witness and witness,
            cache=str(home() / "witness"),
            pytest=setup.pytest,
            preload=setup.preload,
            setup=setup.setup,
            device_errors=tuple(self.runner.device_errors),
            declared=tuple(self._declared_claims or ()),
            checked=self.pipeline.check.files if self.pipeline.check else (),
        )
        return Launch(python, settings, setup.env, setup.cwd)
