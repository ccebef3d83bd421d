// The verdict, the run, the backends, and the failure rates of a run that has them.
function showVerdict() {
  Object.assign($("#verdict"), { className: gate.verdict, textContent: gate.verdict.toUpperCase() });
  document.title = `${gate.verdict.toUpperCase()} · opgate ${gate.rehearsal ? "rehearsal" : "report"}`;
  $("#why").textContent = why;
  const scopes = { full: "judged as a full run", partial: "a partial run, to which no coverage floor applies" };
  const origin = gate.origin || {};
  $("#run").textContent = present([
    "opgate",
    gate.rehearsal ? "a rehearsal of a card's tests on the CPU" : scopes[gate.scope],
    gate.time && `began ${shortTime(gate.time)}`,
    origin.commit && `commit ${shortCommit(origin.commit)}${origin.changes ? " with uncommitted changes" : ""}`,
    ...new Set(Object.values(gate.backends).filter((each) => each.devices.length).map(
      ({ build, devices }) => `${build.framework} ${build.version} on ${devices[0].model}`)),
    gate.changed_since && `selected by the changes since ${shortCommit(gate.changed_since)}`,
    gate.baseline && `compared with the baseline ${gate.baseline}`,
  ]).join(" · ");
  const { tests, passed, failed, errors, skipped } = gate.totals;
  $("#tests").textContent = `Of ${plural(tests, "test")}, ` + present([
    `${number(passed)} passed`,
    failed && `${number(failed)} failed a check`,
    errors && `${number(errors)} crashed, hung or raised`,
    skipped && `${number(skipped)} skipped`,
  ]).join(", ") + ".";
}

function coverageBar(report) {
  const parts = { proven: report.proven, reached: report.reached, faulty: report.failed + report.fallback };
  return make("div", { className: "bar" }, Object.entries(parts).map(([className, count]) => {
    const part = make("span", { className });
    part.style.width = `${(100 * count) / (report.claimed || 1)}%`;
    return part;
  }));
}

// What the share is a share of.
function selectionLine(backend, report) {
  const claims = report.claimed + report.unsupported + report.excluded;
  const unprobed = report.unprobed.length;
  if (!report.excluded && !unprobed) return null;
  let whole = report.declared ? "the claims file lists" : "the build claims";
  if (report.own_ops) whole = "the project's own ops claim";
  return line(
    `These are ${number(report.claimed)} of the ${plural(claims, "cell")} that ${whole}`,
    unprobed && `, besides ${plural(unprobed, "op")} whose dtypes were not probed`, ". Coverage says nothing of the others. ",
    report.excluded && linkTo({ backend, show: "excluded" }, `${number(report.excluded)} excluded`));
}

function showBackend([backend, report]) {
  if (report.claimed === null) {
    return make("div", { className: "backend" }, line(bold(backend)), make("p", { className: "soft wide" }, aboutBackends[backend]));
  }
  const link = (show, count, words) => count && linkTo({ backend, show }, `${number(count)} ${words}`);
  const selection = selectionLine(backend, report);
  const noun = selection ? "selected cell" : "cell";
  const coverage = report.coverage === null ? "not measured" : `${percent(report.coverage)} of these ${number(report.claimed)}`;
  const floor = report.floor ? `; a complete run needs ${report.floor}%` : "";
  const isTooLow = report.coverage !== null && report.coverage < report.floor;
  return make("div", { className: "backend" }, line(bold(backend)), coverageBar(report), make("div", {},
    line(bold(`${number(report.proven)} of ${plural(report.claimed, noun)} proven`), ` (coverage ${coverage}${floor}) `,
      isTooLow && tag("ordinary", "too low")),
    selection,
    make("div", { className: "links" },
      link("ordinary", report.ordinary, "faulty on ordinary input"),
      link("edge", report.edge, `faulty ${onlyOn(Object.keys(report.input_classes))}`),
      ["fallback", "held_up", "not_run", "reached", "untested", "unsupported"].map((state) => link(state, report[state], STATES[state].name)),
      report.left_out && soft(`${plural(report.left_out, "case")} left out by modes or gradients`)),
    softLine(aboutBackends[backend])));
}

function showRepeat(repeat) {
  return line(tag(repeat.failed ? "failed" : "proven", `${Math.round(100 * repeat.rate)}%`),
    `${repeat.test} failed in ${repeat.failed} of ${plural(repeat.runs, "round")} of ${repeat.session}`);
}

function showOverview() {
  showVerdict();
  const backends = Object.entries(gate.backends);
  if (backends.length) fillSection("backends", backends.map(showBackend));
  if (gate.repeats.length) fillSection("repeats", cutList(gate.repeats, showRepeat, 10, "rows"));
}

function showContents() {
  for (const section of document.querySelectorAll("section:not([hidden])")) {
    const link = make("a", { href: `#${section.id}` }, section.querySelector("h2").textContent);
    link.onclick = (event) => {
      event.preventDefault(); // the address keeps the map's view
      section.tabIndex = -1;
      section.focus({ preventScroll: true });
      section.scrollIntoView();
    };
    $("#contents").append(link);
  }
}
