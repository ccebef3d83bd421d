"""One job on this host: where its results go, and what every kind of job must do to them."""

import datetime
from dataclasses import replace

from opgate.model import Cell, Job, Outcome, Result
from opgate.pipeline.schema import Devices, PytestSuite, Suite
from opgate.pipeline.waivers import Waiver
from opgate.plan.devices import host_of
from opgate.plan.files import named
from opgate.results.journal import Collected, Journal, Ran
from opgate.results.manifest import Manifest
from opgate.run.bench import Bench
from opgate.run.secrets import redact, secrets_in

MAX_DETAIL = 16 << 10
MAX_LINE = 500


def _shorten(text: str) -> str:
    # Long lines are cut first: a few C++ template names would push the rest of a stack out.
    text = "\n".join(line[:MAX_LINE] for line in text.splitlines())
    return text if len(text) <= MAX_DETAIL else f"{text[: MAX_DETAIL // 2]}\n[...]\n{text[-MAX_DETAIL // 2 :]}"


def limits(suite: Suite, job: Job) -> tuple[float, Devices]:
    """Its timeout, and the cards that it wants."""
    timeout, devices = suite.timeout, suite.devices
    for pattern, override in suite.overrides.items() if isinstance(suite, PytestSuite) else ():
        if named(job.target, (pattern,)):
            timeout, devices = override.timeout or timeout, override.devices or devices
    return timeout, devices


class JobRun:
    """Workers know nothing of a job's suffix, so test ids are without it here, and with it in the journal."""

    def __init__(self, bench: Bench, manifest: Manifest, job: Job, journal: Journal) -> None:
        self.bench, self.manifest, self.job, self.journal = bench, manifest, job, journal
        self.suite = suite = bench.pipeline.suite(job.suite)
        self.timeout, self.devices = limits(suite, job)
        env = {**getattr(suite, "env", {}), **bench.variant_env(job.variant)}
        self._secrets = secrets_in(host_of(bench.config, env).env)

    def results(self) -> dict[str, Result]:
        tests = (test.removesuffix(self.job.suffix) for test in self.journal.by_job[self.job.id])
        return {test: self.result(test) for test in tests}

    def result(self, test: str) -> Result:
        return replace(self.journal.by_job[self.job.id][test + self.job.suffix], test=test)

    def planned(self) -> dict[str, Cell | None]:
        tests = self.job.tests | self.journal.collected[self.job.id]
        return {test.removesuffix(self.job.suffix): aim for test, aim in tests.items()}

    def collect(self, tests: dict[str, Cell | None]) -> None:
        self.journal.add(Collected(self.job.id, {test + self.job.suffix: aim for test, aim in tests.items()}))

    def record(self, result: Result) -> None:
        notes = {key: self.redact(value) for key, value in result.notes.items()}
        clean = replace(
            result,
            test=result.test + self.job.suffix,
            message=_shorten(self.redact(result.message)),
            detail=_shorten(self.redact(result.detail)),
            output=_shorten(self.redact(result.output)),
            properties=tuple((key, self.redact(value)) for key, value in result.properties),
            notes=notes | ({"variant": self.job.variant} if self.job.variant else {}),
        )
        self.journal.add(Ran(self.job.id, clean))

    def holds(self) -> list[Waiver]:
        """The waivers that keep tests from running here."""
        version, today = self.manifest.build.version if self.manifest.build else "", datetime.date.today()
        waivers = (each for each in self.bench.pipeline.waivers if not each.run and not each.expired(today))
        return [each for each in waivers if each.applies(self.bench.name, version)]

    def held_whole(self) -> bool:
        """Record the job as skipped if a waiver names its file or its command."""
        own = self.job.stand_in
        hold = next((each for each in self.holds() if each.filter.selects(own + self.job.suffix, None)), None)
        if hold:
            self.collect({own: None})
            self.record(Result(own, Outcome.SKIPPED, message=hold.reason, notes={"held": "true"}))
        return hold is not None

    def redact(self, text: str) -> str:
        return redact(text, self._secrets)
