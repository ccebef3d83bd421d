// Whether each replayed workload runs on each backend, in each dtype.
const ANSWER_CLASSES = { no: "fail", "not known": "incomplete", yes: "pass" }; // the worst first
const SHOWN_NEEDS = 5; // or more, so that every kernel that fails is shown

function showNeed(backend, need) {
  return line(tag(need.status, STATES[need.status]?.name || need.status), cellLink(`${backend}/${need.op}/${need.dtype}`),
    soft(present([plural(need.calls, "call"), need.note]).join("; ")));
}

function showAnswer({ name, backend, dtype, answer, reason, needs }, position) {
  const counts = [...groupBy(needs, (need) => need.status)].map(([status, group]) => `${group.length} ${STATES[status]?.name || status}`);
  const summary = [
    tag(ANSWER_CLASSES[answer], capitalised(answer)), " ",
    bold(`${name} on ${backend} ${dtype ? `in ${dtype}` : "as recorded"}`), ": ", withCode(reason), ". ",
    soft(`It needs ${plural(needs.length, "kernel")}: ${counts.join(", ")}.`),
  ];
  const failing = needs.filter((need) => ["failed", "fallback"].includes(need.status)).length;
  const list = () => cutList(needs, (need) => showNeed(backend, need), Math.max(failing, SHOWN_NEEDS), "rows");
  return folded(summary, list, failing > 0 || (position === 0 && answer !== "yes"));
}

function showWorkloads() {
  const rank = ({ answer }) => Object.keys(ANSWER_CLASSES).indexOf(answer);
  const answers = gate.workloads.flatMap((workload) => workload.answers.map((answer) => ({ ...workload, ...answer })));
  if (answers.length) fillSection("workloads", answers.sort((a, b) => rank(a) - rank(b)).map(showAnswer));
}
