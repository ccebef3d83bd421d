"""Synthetic JUnit reports for the benchmarks."""

import random

STACK = "  File &quot;kernels/check.py&quot;, line 12, in compare\n    assert error &lt; limit\n" * 10


def write_reports(folder, files):
    """1,000 cases each, with three properties. One in 50 fails and one in 33 is skipped."""
    draw, paths = random.Random(0), [folder / f"shard{n}.xml" for n in range(files)]
    for path in paths:
        cases = []
        for n in range(1000):
            ending = f'<failure message="too far off">{STACK}</failure>' if n % 50 == 0 else ""
            ending = ending or '<skipped message="no kernel"/>' * (n % 33 == 0)
            facts = {"backend": "card", "dtype": "bf16", "max_diff": f"{draw.random():.3e}"}
            properties = "".join(f'<property name="{key}" value="{value}"/>' for key, value in facts.items())
            opening = f'classname="tests.{path.stem}.test_op{n // 50}" name="test_{n}[bf16]" time="{draw.random():.3f}"'
            cases.append(f"<testcase {opening}><properties>{properties}</properties>{ending}</testcase>\n")
        path.write_text(f'<testsuites><testsuite name="{path.stem}">{"".join(cases)}</testsuite></testsuites>')
    return paths
