"""What the tests of stored formats compare in a gate.json and in a merged JUnit file."""

import re
from xml.etree import ElementTree


def cells(gate):
    return {(cell["backend"], cell["op"], cell["dtype"]): (cell["state"], cell["waived"]) for cell in gate["cells"]}


def subject(finding):
    return finding["kind"], finding.get("session"), finding.get("test"), finding.get("cell")


def blocking(gate):
    return {subject(finding) for finding in gate["findings"] if finding["blocking"]}


def of_kind(gate, kind):
    return {subject(finding) for finding in gate["findings"] if finding["kind"] == kind}


def failed_tests(gate):
    """Return the tests under `failures`, without a round's number or the message that follows a command's."""
    return {
        backend: {re.split(r": |#", entry)[0] for entry in entries} for backend, entries in gate["failures"].items()
    }


def junit_cases(path):
    return {f"{case.get('classname')}::{case.get('name')}": case for case in ElementTree.parse(path).iter("testcase")}


def properties(case):
    return {(each.get("name"), each.get("value")) for each in case.iter("property")}


def endings(case):
    return {(each.tag, each.get("message")) for each in case if each.tag in ("failure", "error", "skipped")}


def assert_same_judgement(gate, expected):
    assert gate["verdict"] == expected["verdict"]
    assert gate["scope"] == expected["scope"]
    assert gate["totals"].items() >= expected["totals"].items()
    assert cells(gate) == cells(expected)
    assert blocking(gate) == blocking(expected)
    for kind in ("flaky", "survives_corruption", "old_failure"):
        assert of_kind(gate, kind) == of_kind(expected, kind)
    assert failed_tests(gate) == failed_tests(expected)
    assert gate["tolerances"] == expected["tolerances"]


def assert_same_cases(path, expected_path):
    merged = junit_cases(path)
    expected = junit_cases(expected_path)
    assert merged.keys() == expected.keys()
    for test, case in expected.items():
        assert properties(merged[test]) >= properties(case), test
        assert endings(merged[test]) == endings(case), test
