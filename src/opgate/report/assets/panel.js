// The evidence for one cell.
const LISTED_TESTS = 10; // the gate keeps no more
const TEST_TITLES = {
  proven: "Tests that notice a wrong output",
  reached: "Tests that entered it",
  not_run: "Tests without a result",
  held_up: "Tests that meet the other kernel's fault",
};
const findingsByCell = groupBy(gate.findings, (finding) => finding.cell);

function whyOnlyReached(cell) {
  const reasons = [];
  if (cell.survives.length) {
    const ways = cell.survives.map((corruption) => CORRUPTIONS[corruption]).join(", or ");
    reasons.push(`No test notices when its output ${cell.open_outputs.join(", ")} is ${ways}.`);
  }
  if (cell.tighten) reasons.push(`The test to tighten is ${cell.tighten}.`);
  if (cell.weak_case) reasons.push(`opgate generated ${cell.weak_case}. To prove the op, add an op entry with other samples, or a pytest test.`);
  if (cell.unentered.length) reasons.push(`Nothing entered ${cell.unentered.join(", ")}, which the backend registered apart.`);
  if (cell.flaky.length) reasons.push(`The tests that would prove it also failed in this run: ${cell.flaky.join(", ")}.`);
  if (cell.composite) reasons.push("It only passes its work on to other kernels, which earn the proof.");
  if (cell.relies_on.length) reasons.push(`Its replays are compared with ${cell.relies_on.join(", ")}, which no other test proves.`);
  if (!reasons.length) reasons.push("Tests entered it on their way, and none was run again with its output made wrong.");
  return line(bold("Why it is not proven: "), reasons.join(" "));
}

function whyUntested(cell) {
  if (cell.failing.length) return line("Only failing tests entered it. It is wrong, or something else in those tests is.");
  return !cell.awaits.length && line("Add a catalog entry, a recorded call or a test for it.");
}

function whoHoldsUp(cell) {
  const title = cell.state === "held_up" ? "Held up by: " : "Some of its tests are held up by: ";
  const name = (holder) => (cellsByName.has(holder) ? cellLink(holder) : make("code", {}, holder));
  return line(bold(title), cell.held_by.flatMap((holder) => [name(holder), " "]));
}

function testList(title, tests) {
  if (!tests.length) return null;
  const cut = tests.length >= LISTED_TESTS ? ` (the first ${LISTED_TESTS})` : "";
  return folded(title + cut, () => make("pre", {}, tests.join("\n")), true);
}

// The fault that a link has chosen comes first. Otherwise, that is the worst.
function cellFaults(name, chosen) {
  const own = faults.filter((fault) => fault.findings.some((finding) => isAbout(finding, name)));
  own.sort((a, b) => (b === chosen) - (a === chosen));
  return own.length > 0 && [
    own.length > 1 && own.every((fault) => fault.cells.includes(name)) && line(bold(`It has ${own.length} faults.`)),
    cutList(own, (fault, index) => showFault(fault, index === 0, name), 10),
  ];
}

const stateLine = (cell) => line(tag(classOf(cell), stateInWords(cell)), ` That means: ${STATES[cell.state].meaning}.`);

function excludedFacts(cell) {
  return [stateLine(cell), line("The pipeline's ops or dtypes leave it out, or a filter such as --op or --changed does, or it has nothing to check.")];
}

function cellFacts(cell, chosenFault) {
  const cases = cell.cases.failed + cell.cases.passed;
  const name = nameOf(cell);
  const failures = allFindings.filter((finding) => finding.cell === name && finding.failure);
  const missing = cell.state === "not_run" || cell.awaits.length ? missingFor(cell) : [];
  const implementations = Object.entries(cell.implementations).map(([kernel, state]) => `${kernel}: ${state}`);
  return [
    stateLine(cell),
    isSuspect(cell) && cell.state !== "untested" && line(bold("A failing test entered it, so it may be wrong.")),
    cell.awaits.length && line(bold(`Results of ${cell.awaits.join(", ")} are missing.`), " They may prove it."),
    cases && line(bold(`${number(cell.cases.failed)} of ${plural(cases, "case")} failed.`)),
    findingList(missing, 5),
    cellFaults(name, chosenFault),
    findingList(findingsByCell.get(name) || [], 3, failures.length ? 0 : OPEN_STEPS),
    cell.checks.passed.length && line(bold("Checks passed: "), cell.checks.passed.join(", ")),
    cell.checks.unchecked.length && line(bold("Checks that could not be made: "), cell.checks.unchecked.join(", ")),
    cell.accuracy !== null && line(bold("Accuracy: "), `its RMS error is ${cell.accuracy.toFixed(2)} times that of a rightly rounded result.`),
    cell.state === "reached" && whyOnlyReached(cell),
    cell.state === "untested" && whyUntested(cell),
    cell.held_by.length && whoHoldsUp(cell),
    testList("Tests that entered it and failed", cell.failing),
    implementations.length && softLine(`Its implementations: ${implementations.join(", ")}`),
    cell.unregistered.length && softLine(`Forms that the device lacks: ${cell.unregistered.join(", ")}`),
    failures.length < cell.cases.failed && softLine("The gate lists only some of this cell's failures. junit.xml has all."),
    isFaulty(cell) ? testList("Tests that entered it and passed", cell.passing) : testList(TEST_TITLES[cell.state], cell.tests),
    !failures.length && cell.reproduce && command(cell.reproduce),
  ];
}

function showPanel({ cell: name, fault }) {
  const cell = cellsByName.get(name);
  const panel = $("#detail");
  panel.classList.toggle("open", Boolean(name));
  const close = make("button", { id: "close", type: "button", onclick: closePanel }, "Close");
  let content = [softLine("Choose a cell to see its evidence.")];
  if (name) {
    const facts = cell?.state === "excluded" ? excludedFacts : cellFacts;
    content = [
      make("div", { className: "heading" }, make("h3", {}, name), close),
      cell ? facts(cell, faults[fault - 1]) : line("This run has no such cell."),
    ];
  }
  panel.replaceChildren(...present(content));
  panel.scrollTop = 0;
}

function closePanel() {
  goTo({ ...readView(), ...NO_CELL });
  tabStop?.focus();
}
