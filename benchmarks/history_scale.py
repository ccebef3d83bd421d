"""The size of a year of nightly runs, and the time of each query. Give it the gate.json of the default pipeline.

Each synthetic night is that run with another time. The commit and the build change weekly, and a few tests flip.
"""

import random
import sys
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import TOOLS, compare, cost, medians
from opgate.gate.verdict import Judgement
from opgate.history.store import add_run
from opgate.results.files import read_json
from opgate.results.packed import PackedIds, unpack

real = read_json(Path(sys.argv[1]), Judgement)
passed = {session: sorted(unpack(tests)) for session, tests in real.passed.items()}
generator = random.Random(0)
flaky = {session: generator.sample(tests, min(len(tests), 40)) for session, tests in passed.items()}


def night(number):
    signatures = {session: dict(real.signatures.get(session, {})) for session in passed}
    packed = {}
    for session, tests in passed.items():
        failing = set(generator.sample(flaky[session], len(flaky[session]) // 10))
        signatures[session] |= dict.fromkeys(failing, ("mismatch: output 0: wrong value",))
        ids = PackedIds()
        ids.add(*(test for test in tests if test not in failing))
        packed[session] = ids.packed()
    builds = {name: each.build and replace(each.build, id=f"{number // 7:064}") for name, each in real.backends.items()}
    return replace(
        real,
        time=(datetime(2030, 1, 1, tzinfo=timezone.utc) + timedelta(days=number)).isoformat(timespec="milliseconds"),
        origin=replace(real.origin, commit=f"{number // 7:040}"),
        backends={name: replace(each, build=builds[name]) for name, each in real.backends.items()},
        passed=packed,
        signatures=signatures,
    )


with TemporaryDirectory() as name:
    history = Path(name, "history.db")
    for number in range(365):
        add_run(history, night(number), "")
    compare("365 runs", history.stat().st_size / 1e6, "one gate.json", Path(sys.argv[1]).stat().st_size / 1e6, "MB")
    for words in (["runs"], ["flaky"], ["cell", "onednn", "pad", "fp32"], ["waivers"]):
        ours, peer = medians(
            lambda words=words: cost(TOOLS / "opgate", "history", *words, "--db", history).wall,
            lambda: cost(TOOLS / "opgate", "--version").wall,
            rounds=3,
        )
        compare(f"history {words[0]}", ours, "opgate --version", peer)
