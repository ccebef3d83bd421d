// A fault, with its tests, its waiver, its age and what to do next.
function age(since) {
  if (since.time === gate.time) return "first seen in this run";
  const days = Math.floor((Date.parse(gate.time) - Date.parse(since.time)) / 86400000);
  const facts = [days >= 0 && plural(days, "day"), since.commit && `commit ${shortCommit(since.commit)}`];
  return `failing since ${since.time.slice(0, 10)} (${present(facts).join(", ")})`;
}

function waiverLine(position) {
  const waiver = gate.waivers[position];
  if (!waiver) return null;
  const isLink = /^https?:\/\//.test(waiver.issue);
  return softLine(
    bold("Waiver"), ` in ${waiver.file}, for `, make("code", {}, waiver.scope), `. It ends ${waiver.end}. `,
    waiver.owner ? `Owner: ${waiver.owner}. ` : "It has no owner. ",
    isLink ? make("a", { href: waiver.issue, rel: "noreferrer" }, waiver.issue) : waiver.issue);
}

function showSteps(steps) {
  return steps.map((step) => [softLine(withCode(capitalised(step.advice)), ":"), command(step.command)]);
}

function showTest(finding) {
  const steps = (finding.next_steps || []).filter((step) => step.command !== finding.reproduce);
  return make("article", {},
    line(bold(finding.test), finding.session && ` in ${finding.session}`),
    make("pre", {}, finding.message),
    finding.kernels && softLine(`Kernels that ran: ${finding.kernels.join(", ") || "none"}`),
    finding.report && softLine(`Report: ${finding.report}`),
    finding.card && softLine(`Card: ${finding.card}`),
    finding.detail && folded("Stack and log", () => make("pre", {}, finding.detail)),
    finding.reproduce && showSteps([{ advice: "run this test again", command: finding.reproduce }]),
    showSteps(steps));
}

// `findings` are those of its tests that are shown.
function faultSummary(fault, findings, namesCells) {
  const [worst] = findings;
  const cells = new Set(present(findings.map((finding) => finding.cell)));
  const inputClasses = findings.every((finding) => finding.edge) && new Set(findings.map((finding) => finding.input_class));
  const facts = [
    inputClasses && onlyOn(inputClasses),
    namesCells && (cells.size > 1 ? plural(cells.size, "cell") : [...cells][0]),
    worst.suspects && `entered ${worst.suspects.join(", ")}`,
    plural(findings.length, "test"),
    fault.holds_up.length && `holds up ${plural(fault.holds_up.length, "cell")}`,
    fault.since && age(fault.since),
    fault.last_good && `last passed ${runInWords(fault.last_good)}`,
  ];
  return [
    isNew(worst) && [tag(fault.blocking ? "fail" : "reached", "new"), " "],
    worst.kind === "old_failure" && [tag("claimed", "in the baseline"), " "],
    tag(fault.severity, worst.failure ? worst.failure.kind : kindTitles[worst.kind]), " ",
    fault.title, " ", soft(`(${present(facts).join("; ")})`),
  ];
}

// A test without an aim is about each cell that lists it as failing.
function isAbout(finding, name) {
  if (finding.cell) return finding.cell === name;
  return cellsByName.get(name).failing.includes(finding.test) && finding.kernels?.includes(name);
}

// In a cell's panel, a fault shows only the tests of that `cell`.
function showFault(fault, open, cell) {
  const findings = cell ? fault.findings.filter((finding) => isAbout(finding, cell)) : fault.findings;
  const waivers = new Set(findings.map((finding) => finding.waiver_position));
  return folded(faultSummary(fault, findings, !cell), () => [
    !cell && cutList(fault.cells, (name) => cellLink(name, fault), 12, "links"),
    fault.holds_up.length && softLine(`It holds up: ${fault.holds_up.join(", ")}`),
    [...waivers].map(waiverLine),
    cutList(findings, showTest, 1),
  ], open);
}
