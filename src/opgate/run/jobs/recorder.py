"""Keeps one job's results in the session's journal."""

from collections.abc import Mapping
from dataclasses import replace

from opgate.model import Cell, Failure, Job, Result
from opgate.model.proof import Proof
from opgate.model.result import timestamp
from opgate.model.secrets import secrets_in
from opgate.results.journal import Journal, ResultRecorded, TestsCollected

MAX_DETAIL = 16 << 10
MAX_LINE = 500


class JobRecorder:
    """Workers know nothing of a job's suffix, so test ids are without it here, and with it in the journal."""

    def __init__(self, job: Job, journal: Journal, env: Mapping[str, str]) -> None:
        """`env` is the job's environment, whose secrets are kept out of the results."""
        self._job = job
        self._journal = journal
        self._env = env
        self.redact = secrets_in(env).redact

    def for_job(self, job: Job) -> "JobRecorder":
        """Return the recorder of another job of the session, which has the same environment."""
        return JobRecorder(job, self._journal, self._env)

    @property
    def should_stop(self) -> bool:
        """Return whether the run wants no further tests."""
        return self._journal.stop.is_set()

    def results(self) -> dict[str, Result]:
        """Return the job's results so far."""
        tests = [test.removesuffix(self._job.suffix) for test in self._journal.by_job[self._job.id]]
        return {test: self.result(test) for test in tests}

    def result(self, test: str) -> Result:
        """Return the result of one test."""
        return replace(self._journal.by_job[self._job.id][test + self._job.suffix], test=test)

    def planned(self) -> dict[str, Cell | None]:
        """Return the job's tests that are known so far, each with its aim."""
        tests = self._job.tests | self._journal.collected[self._job.id]
        return {test.removesuffix(self._job.suffix): aim for test, aim in tests.items()}

    def proof(self, cell: Cell) -> Proof:
        """Return what the job's suite has shown of a cell in this session."""
        return self._journal.proofs[self._job.suite].get(cell) or Proof()

    def collect(self, tests: Mapping[str, Cell | None]) -> None:
        """Add tests to an open job."""
        with_suffix = {test + self._job.suffix: aim for test, aim in tests.items()}
        self._journal.add(TestsCollected(self._job.id, with_suffix))

    def record(self, result: Result, card: str = "") -> None:
        """Store a result, with secrets taken out and long texts cut."""
        evidence = result.evidence
        if evidence.flaky or evidence.unchecked:
            evidence = replace(evidence, flaky=self.redact(evidence.flaky), unchecked=self.redact(evidence.unchecked))
        attempts = []
        for attempt in result.attempts:
            attempts.append(
                replace(attempt, message=self.redact(attempt.message), failure=self._redact_failure(attempt.failure))
            )
        clean = replace(
            result,
            test=result.test + self._job.suffix,
            message=_shorten(self.redact(result.message)),
            detail=_shorten(self.redact(result.detail)),
            output=_shorten(self.redact(result.output)),
            properties=tuple((self.redact(name), self.redact(value)) for name, value in result.properties),
            attempts=tuple(attempts),
            evidence=evidence,
            failure=self._redact_failure(result.failure),
            variant=self._job.variant or result.variant,
            round=self._job.round,
            card=result.card or card,
            time=result.time or timestamp(),
        )
        self._journal.add(ResultRecorded(self._job.id, clean))

    def _redact_failure(self, failure: Failure | None) -> Failure | None:
        return failure and replace(failure, signature=self.redact(failure.signature))


def _shorten(text: str) -> str:
    # Long lines are cut first: a few C++ template names would push the rest of a stack out.
    text = "\n".join(line[:MAX_LINE] for line in text.splitlines())
    if len(text) <= MAX_DETAIL:
        return text
    half = MAX_DETAIL // 2
    return f"{text[:half]}\n[...]\n{text[-half:]}"
