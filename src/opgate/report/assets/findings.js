// The sections that list faults and the gate's other findings.
const OPEN_STEPS = 3; // for so many findings of a list
const isOfChange = (finding) => changeKinds.includes(finding.kind);
const stepsOf = (finding) => finding.next_steps || [];

function showFinding(finding, steps, open) {
  const label = finding.verdict ? tag(finding.verdict, kindTitles[finding.kind]) : null;
  return make("div", {},
    line(label && [label, " "], finding.test && [bold(finding.test), ": "], finding.message,
      finding.waiver && ` Waived: ${finding.waiver}`, cellsByName.has(finding.cell) && [" (", cellLink(finding.cell), ")"]),
    steps.length > 0 && (open || steps.length === 1 ? showSteps(steps) : folded("What to do", () => showSteps(steps))));
}

// The steps that all of the findings share come once, at the end.
function findingList(findings, first, openSteps = OPEN_STEPS) {
  const isShared = (step) => findings.every((finding) => stepsOf(finding).some(({ command }) => command === step.command));
  const shared = findings.length > 1 ? stepsOf(findings[0]).filter(isShared) : [];
  const ownSteps = (finding) => stepsOf(finding).filter((step) => !shared.some(({ command }) => command === step.command));
  const list = cutList(findings, (finding, index) => showFinding(finding, ownSteps(finding), index < openSteps), first);
  return [list, showSteps(shared)];
}

function faultsBySeverity(some, shown, opensFirst) {
  const titles = { ordinary: "On ordinary input", edge: "Only on other input" };
  return [...groupBy(some, (fault) => fault.severity)].map(([severity, group]) => [
    gate.cells.length && make("h3", {}, `${titles[severity]}: ${plural(group.length, "fault")}`),
    cutList(group, (fault) => showFault(fault, opensFirst && fault === some[0]), shown),
  ]);
}

function showBlocking() {
  const blockingFaults = groupBy(faults.filter((fault) => fault.blocking), (fault) => isNew(fault.findings[0]));
  const findings = groupBy(gate.findings.filter((finding) => finding.blocking), isOfChange);
  const [newFaults = [], otherFaults = []] = [blockingFaults.get(true), blockingFaults.get(false)];
  const [ofChange = [], others = []] = [findings.get(true), findings.get(false)];
  const hasBroken = newFaults.length + ofChange.length > 0;
  if (hasBroken) {
    fillSection("blocking", make("h3", {}, "What this change broke"),
      cutList(newFaults, (fault, index) => showFault(fault, index === 0), 15),
      findingList(ofChange, 10, newFaults.length ? 0 : OPEN_STEPS));
  }
  if (otherFaults.length + others.length > 0) {
    fillSection("blocking",
      hasBroken && make("h3", {}, "What else blocks"),
      gate.changed_since && !gate.baseline && otherFaults.length
        && line("This run has no baseline, so opgate cannot tell which of these faults are new."),
      findingList(others, 10), faultsBySeverity(otherFaults, 15, !hasBroken));
  }
}

function showKnownFaults() {
  const newlyWaived = faults.filter((fault) => !fault.blocking && isNew(fault.findings[0]));
  if (newlyWaived.length) {
    fillSection("change", make("h3", {}, "New failures that are waived"), cutList(newlyWaived, (fault) => showFault(fault), 10));
  }
  const known = faults.filter((fault) => !fault.blocking && !isNew(fault.findings[0]));
  const hasNoAges = !known.some((fault) => fault.since) && softLine("Their ages show once the pipeline keeps a history.");
  if (known.length) fillSection("known", hasNoAges, faultsBySeverity(known, 5, false));
}

function showNotes() {
  const notes = gate.findings.filter((finding) => !finding.blocking && finding.kind !== "absent");
  for (const [kind, group] of groupBy(notes, (finding) => finding.kind)) {
    const example = present([group[0].test, group[0].message.split("\n")[0]]).join(": ");
    const summary = [bold(`${kindTitles[kind]} (${number(group.length)}) `), soft(shortened(example, 160))];
    const content = () => [softLine("Its kind is ", make("code", {}, kind), "."), findingList(group, 20)];
    fillSection(isOfChange(group[0]) ? "change" : "notes", folded(summary, content));
  }
}

function showFindings() {
  showBlocking();
  showNotes();
  showKnownFaults();
}
