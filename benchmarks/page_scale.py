"""How long the page of 25,000 cells takes until it is usable, in Chromium. It needs the tools of opgate's tests."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import ROOT, TOOLS, compare, cost, medians

sys.path.insert(0, str(ROOT / "tests"))
from browsers import Browser

with TemporaryDirectory() as name:
    folder = Path(name)
    cost(sys.executable, ROOT / "benchmarks/fleet_scale.py", folder, 10)
    cost(TOOLS / "opgate", "gate", folder / "in", "--pipeline", folder / "p.yaml", "--out", folder / "out")
    # The peer only parses the same data.
    data = (folder / "out/report.html").read_text().partition('<script id="data"')[2].partition("</script>")[0]
    parse = "<script>JSON.parse(document.getElementById('data').textContent)</script>"
    (folder / "report.html").write_text(f'<meta charset="utf-8"><script id="data"{data}</script>{parse}')
    browser = Browser("chromium")

    def seconds(where, then=None):
        started = time.perf_counter()
        browser.open(where)
        if then:
            then()
        return time.perf_counter() - started

    def choose_a_cell():
        browser.one("tbody button").click()
        assert "proven" in browser.text("#detail")

    try:
        ours, peer = medians(lambda: seconds(folder / "out", choose_a_cell), lambda: seconds(folder), rounds=5)
    finally:
        browser.driver.quit()
    compare("opening the page and choosing a cell", ours, "only parsing its data", peer)
