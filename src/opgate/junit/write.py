"""Results to JUnit, built from junitparser's element classes. The counting is opgate's own."""

from collections.abc import Iterable
from pathlib import Path

from junitparser import Attr, Error, Failure, JUnitXml, Properties, Property, Skipped, TestCase, TestSuite

from opgate.junit.counting import Totals
from opgate.junit.names import xml_safe
from opgate.junit.roots import SESSION_ROOT
from opgate.model import Outcome, Result
from opgate.results.files import replacing
from opgate.results.properties import PREFIX, to_properties

_RESULT_ELEMENTS = {Outcome.FAILED: Failure, Outcome.ERROR: Error, Outcome.SKIPPED: Skipped}


class _TimedCase(TestCase):
    timestamp = Attr()


def suite_of(session: str, results: Iterable[Result], started: str = "") -> tuple[TestSuite, Totals]:
    """Return a session's results as a `<testsuite>`, with their totals."""
    suite = TestSuite(session)
    totals = Totals()
    seconds = 0.0
    for result in results:
        totals.add(result.outcome)
        seconds += result.seconds
        suite.append(_case_of(result))  # `add_testcase` would count all the cases again each time
    _set_header(suite, totals, seconds)
    if started:
        suite.timestamp = started
    return suite, totals


def write_session(path: Path, session: str, results: Iterable[Result], started: str = "") -> None:
    """Replace a session's JUnit file."""
    suite, totals = suite_of(session, results, started)
    report = JUnitXml(SESSION_ROOT)
    report.append(suite)
    _set_header(report, totals, suite.time)
    with replacing(path) as file:
        report.write(file)


def _set_header(element: TestSuite | JUnitXml, totals: Totals, seconds: float) -> None:
    element.tests = totals.tests
    element.failures = totals.failed
    element.errors = totals.errors
    element.skipped = totals.skipped
    element.time = round(seconds, 3)


def _bare_case(result: Result) -> TestCase:
    """Return a `<testcase>` with a result's name and times."""
    group, _, name = xml_safe(result.test).rpartition("::")
    case = _TimedCase(name, group, round(result.seconds, 3))
    if result.time:
        case.timestamp = result.time
    return case


def _case_of(result: Result) -> TestCase:
    case = _bare_case(result)
    named_values = [(PREFIX + key, value) for key, value in to_properties(result).items()]
    named_values += result.properties
    if named_values:
        properties = Properties()
        for key, value in named_values:
            properties.append(Property(xml_safe(key), xml_safe(value)))
        case.append(properties)

    if result.outcome in _RESULT_ELEMENTS:
        element = _RESULT_ELEMENTS[result.outcome]()
        element.message = xml_safe(result.message)
        element.text = xml_safe(result.detail)
        case.append(element)
    if result.output:
        case.system_out = xml_safe(result.output)
    return case
