import shutil

import pytest
from playwright.sync_api import sync_playwright

from synthetic import Results, result

NASTY = "</script><img src=x onerror=document.title='owned'> **bold** `tick` [a](b)\n::error::owned \x1b[31m"


@pytest.fixture
def hostile(project):
    claims = {f"op{n}": ("fp32", "bf16") for n in range(10_000)}
    results = Results(project, {"cpu": {"dtypes": ["fp32", "bf16"]}})
    failure = result("failed", "cpu/op9999/fp32", f"suite::{NASTY}", message=NASTY, detail=NASTY)
    results.session("cpu_fp32", failure, result("proven", "cpu/op7/fp32"), claims=claims)
    results.session("cpu_bf16", result("proven", "cpu/op7/bf16"), claims=claims)
    return project.opgate("gate", GITHUB_STEP_SUMMARY=project.path / "step.md")


def test_the_terminal_and_the_summary_keep_text_as_text(project, hostile):
    summary = (project.out / "summary.md").read_text()
    assert (project.path / "step.md").read_text().strip() == summary.strip()
    for text in (hostile.out, summary):
        assert "owned" in text
        assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]
        assert "\x1b" not in text
    assert "<img" not in "".join(summary.split("``")[::2])


def test_the_page_with_20000_cells(project, hostile):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        requests = []
        errors = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto((project.out / "report.html").as_uri())
        assert "20000 cells" in page.inner_text("#count")
        assert page.locator("tbody tr").count() < 1000

        page.click("tbody tr:first-child button.failed")
        assert NASTY.split("\n")[0] in page.inner_text("#detail")
        assert "opgate run cpu_fp32 --test" in page.inner_text("#detail .command")
        page.uncheck("#states [value=untested]")
        assert page.locator("tbody button").all_inner_texts() == ["✗", "✓", "✓"]
        page.fill("#search", "OP7")
        page.select_option("#dtype", "bf16")
        page.click("tbody button")
        assert "cpu/op7/bf16: proven" in page.inner_text("#detail")
        assert page.title() == "opgate report"
        assert page.locator("img").count() == 0
        assert errors == []
        assert len(requests) == 1
