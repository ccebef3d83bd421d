// What the history says: the last good night, the trends and the flaky tests.
function lastGoodNight() {
  const runs = gate.trends.filter((run) => !gate.time || run.time <= gate.time);
  const position = runs.findLastIndex((run) => run.verdict === "pass");
  if (!runs.length) return null;
  if (position < 0) return line(bold("No good night: "), `none of the last ${plural(runs.length, "full run")} passed the gate.`);
  const later = runs.length - 1 - position;
  const which = runs[position].time === gate.time ? ", which is this run" : "";
  return line(bold("Last good night: "), `${runInWords(runs[position])}${which}.`,
    later > 0 && ` Since then, ${plural(later, "full run")} did not pass the gate.`);
}

function showFlakyTest(test) {
  const facts = [
    `failed in ${test.failed} of ${plural(test.runs, "run")}`,
    Object.entries(test.cards).map(([card, count]) => `${count} on ${card}`),
    test.passes_since ? `passed the last ${number(test.passes_since)}` : "failed in its last run",
    test.doubtful && "may be a regression and its fix",
  ];
  return line(tag("noisy", plural(test.flips, "flip")), bold(test.test), test.session && ` in ${test.session}`, soft(present(facts).join("; ")));
}

function showTrends() {
  const charts = [];
  for (const backend of Object.keys(gate.backends)) {
    const runs = gate.trends.filter((run) => run.backends[backend] && run.backends[backend][0] !== null);
    const series = (position) => runs.map((run) => ({ ...run, value: run.backends[backend][position] }));
    if (runs.length < 2) continue;
    charts.push(trendChart(`${backend}, coverage`, series(0), percent));
    charts.push(trendChart(`${backend}, faulty cells`, series(1), number));
  }
  if (gate.trends.length) fillSection("trends", lastGoodNight(), make("div", { className: "charts" }, charts));
}

function showHistory() {
  showTrends();
  if (gate.flaky.length) fillSection("flaky", cutList(gate.flaky, showFlakyTest, 10, "rows"));
}
