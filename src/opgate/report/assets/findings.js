// Faults, with their tests and waivers, and the gate's other findings.
function age(since) {
  const days = Math.floor((Date.parse(gate.time) - Date.parse(since.time)) / 86400000);
  const commit = since.commit && `, commit ${shortCommit(since.commit)}`;
  if (since.time === gate.time) return "first seen in this run";
  return `failing since ${since.time.slice(0, 10)} (${plural(days, "day")}${commit})`;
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

function showFinding(finding, withWaiver = true) {
  return make("article", {},
    finding.test && line(bold(finding.test), finding.session && ` in ${finding.session}`),
    finding.test ? make("pre", {}, finding.message) : line(finding.message),
    finding.kernels && softLine(`Kernels that ran: ${finding.kernels.join(", ") || "none"}`),
    finding.report && softLine(`Report: ${finding.report}`),
    finding.card && softLine(`Card: ${finding.card}`),
    withWaiver && finding.waiver && [line(`Waived: ${finding.waiver}`), waiverLine(finding.waiver_position)],
    withWaiver && finding.since && softLine(age(finding.since)),
    finding.detail && folded("Stack and log", () => make("pre", {}, finding.detail)),
    finding.reproduce && command(finding.reproduce));
}

function showFault(fault, open = false) {
  const facts = [fault.cells.length && plural(fault.cells.length, "cell"), plural(fault.findings.length, "test")];
  if (fault.holds_up.length) facts.push(`holds up ${plural(fault.holds_up.length, "cell")}`);
  if (fault.since) facts.push(age(fault.since));
  const [worst] = fault.findings;
  const kind = worst.failure ? worst.failure.kind : worst.kind;
  const summary = [
    tag(fault.severity, kind), " ", fault.title.replace(`: ${kind}: `, ": "), " ",
    make("span", { className: "soft" }, `(${present(facts).join(", ")})`),
  ];
  const waivers = new Set(fault.findings.map((finding) => finding.waiver_position));
  return folded(summary, () => present([
    cutList(fault.cells, cellLink, 12, "links"),
    fault.holds_up.length && softLine(`It holds up: ${fault.holds_up.join(", ")}`),
    [...waivers].map(waiverLine),
    cutList(fault.findings, (finding) => showFinding(finding, false), 1),
  ]), open);
}

function faultsBySeverity(some, shown, opensFirst) {
  const titles = { ordinary: "On ordinary input", edge: "Only at an edge, such as NaN or an empty tensor" };
  return [...groupBy(some, (fault) => fault.severity)].flatMap(([severity, group]) => [
    gate.cells.length && make("h3", {}, `${titles[severity]}: ${plural(group.length, "fault")}`),
    cutList(group, (fault) => showFault(fault, opensFirst && fault === some[0]), shown),
  ]);
}

function otherFinding(finding) {
  const subject = finding.test && [bold(finding.test), ": "];
  const waiver = finding.waiver && ` Waived: ${finding.waiver}`;
  return line(finding.verdict && [tag(finding.verdict, finding.kind.replaceAll("_", " ")), " "], subject, finding.message,
    waiver, finding.cell && cellsByName.has(finding.cell) && [" ", cellLink(finding.cell)]);
}

function firstWords(finding) {
  const words = present([finding.test, finding.message.split("\n")[0]]).join(": ");
  return words.length > 160 ? `${words.slice(0, 160)}...` : words;
}

function showFindings() {
  const blockingFaults = faults.filter((fault) => fault.blocking);
  const blocking = gate.findings.filter((finding) => finding.blocking);
  if (blockingFaults.length || blocking.length) {
    fillSection("blocking", cutList(blocking, otherFinding, 10), faultsBySeverity(blockingFaults, 15, true));
  }
  const known = faults.filter((fault) => !fault.blocking);
  const hasNoAges = !known.some((fault) => fault.since) && softLine("Their ages show once the pipeline keeps a history.");
  if (known.length) fillSection("known", hasNoAges, faultsBySeverity(known, 5, false));

  const notes = groupBy(gate.findings.filter((each) => !each.blocking && each.kind !== "absent"), (each) => each.kind);
  for (const [kind, group] of notes) {
    const example = make("span", { className: "soft" }, firstWords(group[0]));
    const summary = [bold(`${kind.replaceAll("_", " ")} (${number(group.length)}) `), example];
    fillSection("notes", folded(summary, () => cutList(group, otherFinding, 20)));
  }
}
