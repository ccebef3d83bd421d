"""The gate over 5,000 failures, with 5,000 waivers and with 50 that excuse the same failures."""

from pathlib import Path
from tempfile import TemporaryDirectory

from measure import TOOLS, compare, cost, medians

FAILURES = 5000
PIPELINE = "version: 1\nframework: torch\nbackends: {{cpu: {{dtypes: [fp32]}}}}\nwaivers: {}\n"
CASE = '<testcase classname="file{}" name="test_{}"><failure message="wrong">stack</failure></testcase>'
WAIVER = '- test: "{}"\n  fails: "mismatch: wrong"\n  reason: Known.\n  until: 2099-01-01\n'
SELECTORS = {
    "few": [f"file{number}::*" for number in range(50)],
    "ids": [f"file{number % 50}::test_{number}" for number in range(FAILURES)],
    "globs": [f"*::test_{number}" for number in range(FAILURES)],
}

with TemporaryDirectory() as name:
    folder = Path(name)
    cases = "".join(CASE.format(number % 50, number) for number in range(FAILURES))
    (folder / "report.xml").write_text(f"<testsuite>{cases}</testsuite>")
    for kind, selectors in SELECTORS.items():
        (folder / f"{kind}-waivers.yaml").write_text("".join(map(WAIVER.format, selectors)))
        (folder / f"{kind}.yaml").write_text(PIPELINE.format(f"{kind}-waivers.yaml"))

    def gate(kind):
        words = ("gate", "report.xml", "--partial", "--pipeline", f"{kind}.yaml")
        return lambda: cost(TOOLS / "opgate", *words, cwd=folder).cpu

    few, ids, globs = medians(*map(gate, SELECTORS), rounds=5)
compare("5,000 waivers by id", ids, "50 waivers", few)
compare("5,000 waivers by glob", globs, "50 waivers", few)
