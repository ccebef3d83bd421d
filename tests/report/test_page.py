"""The page, in Chromium in light colours and in Firefox in dark ones."""

import json
import re
import shlex
import shutil
from dataclasses import replace

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from browsers import PHONE, Browser
from harness import Project
from opgate.model import Cell, DType, Failure, FailureKind
from opgate.model.proof import Corruption, Output, Trial
from opgate.model.speed import Speed
from opgate.model.trace import Demand
from opgate.results.manifest import Selection, Shard
from opgate.results.plan import Change
from synthetic import CARD, Results, result

NASTY = "</script><img src=x onerror=document.title='owned'>"
DTYPES = ["fp64", "fp32", "fp16", "bf16", "int64", "int32", "int16", "int8"]
CLAIMS = {f"op{number:03}": tuple(DTYPES) for number in range(300)} | {"add": ("fp32", "bf16"), "add_grad": ("fp32",)}
WAIVER = {"op": "op00?", "fails": "mismatch", "reason": "It forgets NaN.", "until": "2999-01-01", "owner": "kernels"}
LONG_SIGNATURE = f"RuntimeError: shape # is{' altogether' * 10}"[:120]
BACKENDS = {"cpu": {"dtypes": DTYPES}, "card": {"dtypes": ["fp32"]}}


def gate(project, *extra, day=1, flags=(), sessions=DTYPES, **values):
    """Gate a run in which `add` is proven and `op001` has a waived fault at an edge, and some `extra` results."""
    results = Results(project, BACKENDS, waivers=[WAIVER], history="history.db")
    card = replace(CARD, dtypes=tuple(map(DType, DTYPES)))
    tried = Trial(Cell.parse("cpu/op010/fp32"), Output(), (Corruption.ZEROS,), (Corruption.SCALED,))
    of_fp32 = [
        result("proven"),
        *(result("proven", "cpu/op001/fp32", f"suite::good{number}") for number in range(13)),
        result("failed", "cpu/op001/fp32", edge=True, sample="matrix+nan_wide"),
        result("reached", "cpu/op010/fp32", trials=(tried,)),
        result("reached", test="speed::add", speed=Speed(1 + day / 100, 0.9, 1.08, 0.001, "paddle 3.2.2")),
        *extra,
    ]
    workloads = {"model.trace": [Demand("add", DType.FP32, 7, False), Demand("conv2d", DType.FP32, 2, False)]}
    values |= {
        "claims": CLAIMS,
        "devices": (card,),
        "workloads": workloads,
        "started": f"2030-01-{day:02}T01:00:00+00:00",
    }
    for dtype in sessions:
        results.session(
            f"cpu_{dtype}", *of_fp32 if dtype == "fp32" else [result("proven", f"cpu/op020/{dtype}")], **values
        )
    return project.opgate("gate", *flags)


def night(project, day, *extra, flags=()):
    """Gate a run in which `pad` has two waived faults, `tanh` falls back on the card, and `rare*` are excluded."""
    until = {"until": "2999-01-01"}
    waivers = [
        {"op": "pad", "fails": "mismatch", "reason": "It ignores strides.", "owner": "first", **until},
        {"op": "pad", "fails": "crash", "reason": "It reads an empty tensor.", "owner": "second", **until},
        {"op": "tanh", "fails": "fallback", "reason": "The card has no tanh.", **until},
    ]
    backend = {"dtypes": ["fp32", "bf16", "fp16", "fp64"], "ops": ["add", "relu", "tanh", "pad", "sin"]}
    backends = {"cpu": backend, "card": backend | {"ops": ["add", "tanh", "pad"]}}
    results = Results(project, backends, waivers=waivers, history="history.db")
    dtypes = tuple(map(DType, backend["dtypes"]))
    claims = dict.fromkeys(["add", "relu", "tanh", "pad", "rare1", "rare2"], dtypes) | {"sin": (DType.FP32,)}
    crash = Failure(FailureKind.CRASH, "killed by SIGSEGV")
    tests = [
        *(result("proven", f"{name}/add/{dtype}", "suite::passes") for name in backends for dtype in dtypes),
        *(result("failed", "cpu/pad/fp32", f"suite::pad{n}", edge=True, sample="x_strided") for n in range(12)),
        result("failed", "cpu/pad/fp32", "suite::pad-empty", edge=True, sample="empty", failure=crash),
        result("proven", "cpu/tanh/fp32"),
        result("fallback", "card/tanh/fp32"),
        *extra,
    ]
    small = [Demand(op, DType.FP32, 3, False) for op in ("add", "tanh")]
    workloads = {
        "small.trace": small,
        "big.trace": [*small, *(Demand(f"a{n}", DType.FP32, 9, False) for n in range(30))],
    }
    values = {"claims": claims, "devices": (replace(CARD, dtypes=dtypes),), "started": f"2030-01-0{day}T01:00:00+00:00"}
    for name in results.pipeline.sessions:
        own = [test for test in tests if name == f"{test.aim.backend}_{test.aim.dtype}"]
        results.session(name, *own, workloads=workloads if name.endswith(("fp32", "bf16")) else {}, **values)
    return project.opgate("gate", *flags)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The result folder of each kind of run."""
    kinds = ("passing", "failing", "incomplete", "pull request")
    projects = {kind: Project(tmp_path_factory.mktemp("page") / "project") for kind in kinds}
    for day in (1, 4):
        assert gate(projects["passing"], day=day).code == 0
    crash = {"message": NASTY, "detail": NASTY, "failure": Failure(FailureKind.CRASH, "killed by SIGSEGV")}
    wrong = result("failed", "cpu/add_grad/fp32", f"suite::{NASTY}", **crash)
    assert gate(projects["failing"], wrong).code == 1
    assert gate(projects["incomplete"], sessions=DTYPES[1:]).code == 3
    shutil.copy(projects["passing"].out / "gate.json", projects["pull request"].path / "main.json")
    change = {"change": Change("b" * 40, False, False, (), ()), "selection": Selection(cells=(wrong.aim,))}
    flags = ["--partial", "--baseline", "main.json"]
    assert gate(projects["pull request"], wrong, day=5, flags=flags, sessions=["fp32"], **change).code == 1
    return {kind: project.out for kind, project in projects.items()}


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory, paddle):
    project = Project(tmp_path_factory.mktemp("page") / "project")
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": paddle}, "xpu": {"dtypes": ["fp32"]}})
    assert project.opgate("run", "xpu", "--rehearse", "--op", "shuffle_channel_grad").code == 1
    return project


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """The pages of two backends with a history, replays and excluded ops, and of a pull request against them."""
    project = Project(tmp_path_factory.mktemp("page") / "project")
    for day in (1, 2, 3, 4, 5):
        flaky = result("failed" if day in (1, 3) else "proven", "cpu/relu/fp32", "suite::flaky")
        wobbly = result("failed" if day == 3 else "proven", "cpu/relu/fp32", "suite::wobbly")
        night(project, day, flaky, wobbly, result("failed" if day == 5 else "proven", "cpu/tanh/bf16", "suite::tanh"))
    main = shutil.copytree(project.out, project.path.parent / "main")
    broken = result("failed", "cpu/add/fp32", "suite::broken", failure=Failure(FailureKind.ERROR, LONG_SIGNATURE))
    old = result("failed", "cpu/tanh/bf16", "suite::tanh")
    assert night(project, 6, broken, old, flags=["--partial", "--baseline", main / "gate.json"]).code == 1
    return {"main": main, "pull request": project.out}


@pytest.fixture(scope="module", params=[("chromium", False), ("firefox", True)], ids=["chromium", "firefox"])
def page(request):
    browser = Browser(*request.param)
    yield browser
    browser.driver.quit()


@pytest.mark.parametrize(
    ("kind", "sentence", "run"),
    [
        ("passing", "PASS Nothing blocks: the tests that went wrong show 1 known fault", "began 2030-01-04 01:00 UTC"),
        ("failing", "FAIL The tests show 1 fault that no waiver covers.", "commit cccccccccc"),
        ("incomplete", "INCOMPLETE Something is missing: cpu_fp64 has no results", "judged as a full run"),
        ("pull request", "1 new fault that neither a waiver nor the baseline covers", "changes since bbbbbbbbbb"),
    ],
)
def test_the_page_opens_with_why_and_is_accessible(page, runs, kind, sentence, run):
    page.open(runs[kind], "#cell=cpu/op001/fp32&search=op00")
    assert sentence in page.text("h1")
    assert run in page.text("#run")
    assert "paddle 3.3.1 (aaaaaaaaaaaa) on Synthetic" in page.text("#backends")
    assert kind == "pull request" or "card\nabsent" in page.text("#backends")
    assert bool(page.text("#blocking")) == (kind != "passing")
    assert page.serious_violations() == []


def test_a_rehearsal_says_so_and_its_copied_command_runs(page, rehearsal):
    page.open(rehearsal.out / "rehearsal")
    assert "a rehearsal" in page.text("#run")
    assert page.driver.title == "FAIL · opgate rehearsal"
    assert page.serious_violations() == []
    page.one("#blocking .command button").click()
    page.wait_for(lambda: page.text("#blocking .command button") == "Copied")
    page.script("document.body.prepend(document.createElement('textarea'))")
    page.one("textarea").send_keys(Keys.CONTROL, "v")
    again = rehearsal.run(*shlex.split(page.one("textarea").get_property("value")))
    assert again.code == 1
    assert "0 passed, 1 failed" in again.out


def test_a_fault_has_its_cells_waiver_and_age_beside_trends_speed_and_needs(page, runs):
    page.open(runs["passing"])
    page.one("#known summary").click()
    page.wait_for(lambda: "Owner" in page.text("#known"))
    for words in (
        "only on NaN or infinity",
        "since 2030-01-01 (3 days",
        "pipelines/waivers.yaml, for op00?",
        "after 2999-01-01",
    ):
        assert words in page.text("#known")
    assert len(page.all("#trends svg")) == 2
    assert "1.04 (0.90 to 1.08)" in page.text("#speed")
    assert "needs 2 kernels: 1 missing, 1 proven" in page.text("#workloads")

    page.one("#known .links a").click()
    page.wait_for(lambda: "1 of 14 cases failed" in page.text("#detail"))
    assert "passed (the first 10)" in page.text("#detail")
    assert page.is_in_view("#detail h3")
    assert page.focused.get_property("value") == "cpu/op001/fp32"
    page.driver.back()
    page.wait_for(lambda: page.is_in_view("#known .links a"))


def test_marks_tell_faults_apart_and_text_stays_text(page, runs):
    page.open(runs["failing"], "#cell=cpu/add_grad/fp32")
    assert [page.cells[f"cpu/{op}/fp32"] for op in ("add_grad", "op001", "op010", "add")] == ["✗!", "(△)", "~", "✓"]
    assert NASTY in page.text("#detail")
    assert (page.driver.title, page.all("img")) == ("FAIL · opgate report", [])
    page.one("[value='cpu/op010/fp32']").click()
    assert "Why it is not proven: No test notices when its output 0 is a few percent off" in page.text("#detail")


@pytest.mark.parametrize(
    ("search", "cells"),
    [
        ("cpu/add/bf16", {"cpu/add/bf16"}),
        ("ADD", {"cpu/add/fp32", "cpu/add/bf16", "cpu/add_grad/fp32"}),
        ("*_grad", {"cpu/add_grad/fp32"}),
        ("c?u/add/*", {"cpu/add/fp32", "cpu/add/bf16"}),
        ("cpu add fp32", {"cpu/add/fp32"}),
        ("cpu/add_g", {"cpu/add_grad/fp32"}),
        ("catalog::add[bf16-matrix-eager]", {"cpu/add/bf16"}),
        ("catalog::op299_grad[bf16-empty-eager]", {"cpu/op299/bf16"}),
        ("suite::op001-failed", {"cpu/op001/fp32"}),
        ("good1", {"cpu/op001/fp32"}),
        ("known", {"cpu/op001/fp32"}),
        ("a[(", set()),
        ("bf16 add cpu", {"cpu/add/bf16"}),
        ("add untested", {"cpu/add/bf16"}),
        ("failed", {"cpu/add_grad/fp32", "cpu/op001/fp32"}),
        ("op299 fp16, bfloat16", {"cpu/op299/fp16", "cpu/op299/bf16"}),
    ],
)
def test_search_takes_printed_names_and_globs(page, runs, search, cells):
    page.open(runs["failing"])
    page.one("#search").send_keys(search)
    assert set(page.cells) == cells


def test_the_address_holds_the_view_through_back_and_reload(page, runs):
    page.open(runs["failing"])
    page.one("#search").send_keys("op0")
    page.one("#states [value=edge]").click()
    page.one("tbody button").click()
    page.driver.refresh()
    assert list(page.cells) == ["cpu/op001/fp32"]
    assert "1 of 14" in page.text("#detail")

    page.one("#reset").click()
    assert page.text("#detail") == "Choose a cell to see its evidence."
    for _ in range(3):
        page.driver.back()
    page.wait_for(lambda: len(page.cells) == 800)
    assert page.one("#search").get_property("value") == "op0"
    assert page.all("#states [aria-pressed=true]") == []
    page.script("document.querySelector('#map').scrollTop = 500")
    page.one("#states [value=untested]").click()
    assert page.one("#map").get_property("scrollTop") == 0


def test_the_map_is_one_tab_stop_in_which_arrows_move(page, runs):
    page.open(runs["failing"])
    page.all("#states button")[-1].send_keys(Keys.TAB)
    assert page.focused.get_property("value") == "cpu/add_grad/fp32"
    page.press(Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert page.text("#detail h3") == "cpu/op001/fp16"
    page.press(*[Keys.PAGE_DOWN] * 20, Keys.END)
    assert page.focused.get_property("value") == "cpu/op299/int8"
    page.press(Keys.TAB)
    assert page.focused.get_attribute("id") == "detail"
    page.press(Keys.ESCAPE)
    assert page.all("#detail h3") == []
    assert page.focused.get_property("value") == "cpu/op299/int8"


def test_on_a_phone_the_names_stay_and_a_tapped_cells_evidence_appears(page, runs):
    page.open(runs["failing"], "#search=op00", PHONE)
    assert page.script("return document.documentElement.scrollWidth <= innerWidth")
    page.script("document.querySelector('#map').scrollIntoView(); document.querySelector('#map').scrollLeft = 999")
    page.one("[value='cpu/op001/int8']").click()
    assert page.is_in_view("tbody th")
    assert page.is_in_view("[value='cpu/op001/int8']")
    assert page.is_in_view("#detail h3")
    page.one("#close").click()
    assert not page.one("#detail").is_displayed()


@pytest.mark.parametrize(("name", "dark"), [("chromium", True), ("firefox", False)])
def test_the_other_colours_are_accessible_too(runs, name, dark):
    page = Browser(name, dark)
    try:
        page.open(runs["failing"], "#cell=cpu/op001/fp32&search=*0")
        assert page.script("return matchMedia('(prefers-color-scheme: dark)').matches") == dark
        assert page.serious_violations() == []
    finally:
        page.driver.quit()


def test_a_held_up_cell_names_the_kernel_at_fault_and_that_fault_lists_it(page, project):
    gate(project, result("failed", "cpu/op030/fp32", culprits=(Cell.parse("cpu/op031/fp32"),)), sessions=["fp32"])
    page.open(project.out, "#cell=cpu/op030/fp32")
    assert "Held up by: cpu/op031/fp32" in page.text("#detail")
    assert "It holds up: cpu/op030/fp32" in page.text("#blocking")
    assert "1 held up" in page.text("#backends")


def test_a_proven_cell_shows_the_failing_test_that_entered_it(page, project):
    test = "unit::../tests/test_a.py::test_model"
    gate(project, result("failed", test=test, aim=None, entered=(Cell.parse("cpu/add/fp32"),), message="wrong loss"))
    page.open(project.out, f"#search={test}&cell=cpu/add/fp32")
    assert page.cells == {"cpu/add/fp32": "✓*"}
    assert "wrong loss" in page.text("#detail")


def test_a_reached_cell_has_the_command_of_the_missing_shard(page, project):
    gate(project, sessions=["fp32"], shard=Shard(1, 2), folder="cpu_fp32.1of2")
    page.open(project.out, "#cell=cpu/op010/fp32")
    assert "cpu_fp32 has no results for shard 2" in page.text("#detail")
    assert page.text("#detail .command pre").startswith("opgate ")
    assert "tighten" not in page.text("#detail")


@pytest.mark.parametrize("cell", ["cpu/tanh/bf16", "cpu/sin/fp32"])
def test_on_a_phone_a_link_to_a_cell_shows_its_row(page, nights, cell):
    page.open(nights["main"], f"#cell={cell}", PHONE)
    assert page.is_in_view(f"[value='{cell}']")


def test_a_history_ranks_tests_that_passed_tonight_and_names_the_last_good_night(page, nights):
    page.open(nights["main"])
    flakiest, second, _ = (row.text for row in page.all("#flaky .rows > p"))
    assert re.match(r"3 flips\s+suite::flaky.*passed the last 2", flakiest, re.DOTALL)
    assert re.match(r"2 flips\s+suite::wobbly", second)
    assert "Last good night: 2030-01-04, commit cccccccccc." in page.text("#trends")
    assert "last passed 2030-01-04" in page.text("#blocking summary")
    assert page.serious_violations() == []


def test_only_a_kernel_that_the_backend_lacks_leaves_a_gap(page, nights):
    page.open(nights["main"], "#show=untested")
    assert page.row("relu") == ["·", "…", "·", "·", "∅", "∅", "∅", "∅"]
    assert page.row("sin") == ["", "·", "", "", "", "∅", "", ""]
    page.open(nights["main"], "#search=rare1&cell=cpu/rare1/fp32")
    assert page.row("rare1") == ["∅"] * 8
    assert "this run does not count it" in page.text("#detail")


def test_coverage_says_what_it_is_a_share_of(page, nights):
    page.open(nights["main"])
    assert "6 of 17 selected cells proven (coverage 35.2% of these 17)" in page.text("#backends")
    assert "These are 17 of the 25 cells that the build claims." in page.text("#backends")
    assert "1 faulty only on empty tensors and other input layouts" in page.text("#backends")


def test_each_workload_has_an_answer_in_each_dtype_with_failures_first(page, nights):
    page.open(nights["main"])
    answers = {summary.text.partition(":")[0]: summary for summary in page.all("#workloads summary")}
    assert len(answers) == 8
    assert list(answers)[-2:] == ["Not known small.trace on card in bf16", "Yes small.trace on cpu in fp32"]
    assert "fall back (tanh)" in answers["No small.trace on card in fp32"].text
    first_need = answers["No big.trace on cpu in bf16"].find_element(By.XPATH, "..//p")
    assert first_need.text.split()[:2] == ["failing", "cpu/tanh/bf16"]


def test_a_link_from_a_cells_second_fault_opens_that_fault_and_its_waiver(page, nights):
    page.open(nights["main"])
    for reason, owner in (("It ignores strides.", "first"), ("It reads an empty tensor.", "second")):
        [fault] = [details for details in page.all("#known details") if reason in details.text]
        fault.find_element(By.TAG_NAME, "summary").click()
        page.wait_for(lambda fault=fault: fault.find_elements(By.TAG_NAME, "a"))
        fault.find_element(By.TAG_NAME, "a").click()
        assert reason in page.text("#detail details[open]")
        assert re.findall(r"Owner: (\w+)", page.text("#detail")) == [owner]
        assert "It has 2 faults." in page.text("#detail")


def test_a_fallback_has_its_own_mark_and_says_what_did_the_work(page, nights):
    page.open(nights["main"], "#search=fallback&cell=card/tanh/fp32")
    assert page.cells == {"card/tanh/fp32": "(↩)"}
    assert "Kernels that ran: other/tanh/fp32" in page.text("#detail")


@pytest.mark.parametrize("search", ["cpu bf16", "cpu/bf16"])
def test_search_takes_a_backend_and_a_dtype(page, nights, search):
    page.open(nights["main"], f"#search={search}")
    assert set(page.cells) == {f"cpu/{op}/bf16" for op in ("add", "relu", "tanh", "pad")}


def test_a_pull_request_opens_with_what_it_broke_and_names_the_failing_test(page, nights):
    page.open(nights["pull request"])
    assert page.text("#blocking h3") == "What this change broke"
    title = "new error cpu/add raises RuntimeError: shape … is" + " altogether" * 8 + " … ("
    assert page.text("#blocking summary").startswith(title)
    assert "cpu/add/fp32 was proven, and is failed: see suite::broken" in page.text("#blocking")
    assert "suite::passes" not in page.text("#blocking")
    assert "in the baseline" in page.text("#known")


def test_an_incomplete_run_has_the_command_for_what_is_missing_also_on_its_cells(page, runs):
    page.open(runs["incomplete"], "#cell=cpu/op020/fp64")
    findings = json.loads((runs["incomplete"] / "gate.json").read_text())["findings"]
    [missing] = [finding for finding in findings if finding["blocking"]]
    command = missing["next_steps"][0]["command"]
    assert page.text("#blocking .command pre") == command
    assert page.text("#detail .command pre") == command
    button = page.one("#detail .command button")
    page.script("window.setTimeout = (reset) => { window.resetLabel = reset; }")
    button.click()
    page.wait_for(lambda: button.text == "Copied")
    page.script("window.resetLabel()")
    assert button.text == "Copy"


def test_on_a_phone_a_backend_stays_above_its_columns_and_close_stays_in_reach(page, nights):
    page.open(nights["main"], "#cell=cpu/pad/fp32", PHONE)
    page.script("document.querySelector('#detail').scrollTop = 9999")
    assert page.is_in_view("#close")
    page.script("document.querySelector('#map').scrollTo(90, 0)")
    assert page.is_in_view("thead th span")


def test_show_more_hands_the_focus_to_the_first_new_item(page, nights):
    page.open(nights["main"])
    page.one("#workloads details[open] button:not([hidden])").send_keys(Keys.ENTER)
    assert page.script("return [...document.activeElement.parentElement.children].indexOf(document.activeElement)") == 5


def test_a_link_with_filters_scrolls_to_them_also_in_an_open_page(page, nights):
    page.open(nights["main"], "#show=untested", PHONE)
    assert page.is_in_view("#search")
    page.script("scrollTo(0, 0); location.hash = 'search=add'")
    page.wait_for(lambda: page.is_in_view("#search"))
