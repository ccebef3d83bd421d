"use strict";
const { gate, figures } = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);
const MARKS = { failed: "✗", fallback: "↩", not_run: "?", proven: "✓", reached: "~", untested: "·", unsupported: "–" };
const DTYPES = "fp64 fp32 fp16 bf16 int64 int32 int16 int8 uint8 bool".split(" ");
const BATCH = 150; // rows at a time, so that the size of the report does not matter

// Strings become text nodes. Nothing here parses HTML.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child));
  return element;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.has(key(item)) ? groups.get(key(item)).push(item) : groups.set(key(item), [item]);
  return groups;
}

const nameOf = (cell) => `${cell.backend}/${cell.op}/${cell.dtype}`;
const rank = (dtype) => (DTYPES.indexOf(dtype) + 1 || 99);
const findingsOf = groupBy(gate.findings, (finding) => finding.cell);

function showFinding(finding) {
  return make("article", {},
    finding.test && make("p", {}, make("b", {}, finding.test), ` (${finding.kind})`),
    make("pre", {}, finding.message),
    finding.kernels && make("p", {}, `Kernels that ran: ${finding.kernels.join(", ") || "none"}`),
    finding.report && make("p", {}, `Report: ${finding.report}`),
    finding.card && make("p", {}, `Card: ${finding.card}`),
    finding.waiver && make("p", {}, `Waived: ${finding.waiver}`),
    finding.detail && make("details", {}, make("summary", {}, "Stack and log"), make("pre", {}, finding.detail)),
    finding.reproduce && make("pre", { className: "command" }, finding.reproduce));
}

function showCell(cell) {
  const findings = findingsOf.get(nameOf(cell)) || [];
  const evidence = findings.some((finding) => finding.test) ? [] : [
    cell.tests.length ? make("pre", {}, cell.tests.join("\n")) : make("p", {}, "No passing test entered it."),
    ...(cell.reproduce ? [make("pre", { className: "command" }, cell.reproduce)] : []),
  ];
  const title = make("h2", {}, `${nameOf(cell)}: ${cell.state}${cell.waived ? ", waived" : ""}`);
  const facts = [
    cell.survives.length && `No test notices: ${cell.survives.join(", ")}`,
    cell.composite && cell.state !== "proven" && "It is composite: the kernels that it calls earn the proof.",
    Object.entries(cell.implementations).map(([name, state]) => `${name}: ${state}`).join(", "),
  ].filter((text) => text).map((text) => make("p", {}, text));
  $("#detail").replaceChildren(title, ...facts, ...evidence, ...findings.map(showFinding));
}

let rows = [], columns = [];

function addRows() {
  const start = $("tbody").rows.length;
  for (const [op, cells] of rows.slice(start, start + BATCH)) {
    const byColumn = new Map(cells.map((cell) => [`${cell.backend} ${cell.dtype}`, cell]));
    $("tbody").append(make("tr", {}, make("th", { scope: "row" }, op), ...columns.map((column) => {
      const cell = byColumn.get(column), title = cell && `${nameOf(cell)}: ${cell.state}`;
      return make("td", {}, cell && make("button",
        { className: cell.waived ? "waived" : cell.state, title, ariaLabel: title, onclick: () => showCell(cell) },
        MARKS[cell.state] + (cell.waived ? "*" : "")));
    })));
  }
  $("#more").hidden = $("tbody").rows.length >= rows.length;
}

function filter() {
  const text = $("#search").value.trim().toLowerCase(), backend = $("#backend").value, dtype = $("#dtype").value;
  const states = new Set([...document.querySelectorAll("#states :checked")].map((box) => box.value));
  const cells = gate.cells.filter((cell) => states.has(cell.state) && cell.op.toLowerCase().includes(text)
    && (!backend || cell.backend === backend) && (!dtype || cell.dtype === dtype));
  const heads = [...groupBy(cells, (cell) => cell.backend)].map(
    ([name, own]) => [name, [...new Set(own.map((cell) => cell.dtype))].sort((a, b) => rank(a) - rank(b))]);
  columns = heads.flatMap(([name, dtypes]) => dtypes.map((each) => `${name} ${each}`));
  // What blocks comes first, and ops that nothing tests come last.
  const order = (own) => own.some((cell) => ["failed", "fallback", "not_run"].includes(cell.state) && !cell.waived) ? 0
    : own.some((cell) => cell.tests.length) ? 1 : 2;
  rows = [...groupBy(cells, (cell) => cell.op)].map(([op, own]) => [op, own, order(own)])
    .sort((a, b) => a[2] - b[2] || (a[0] < b[0] ? -1 : 1));
  $("thead").replaceChildren(
    make("tr", {}, make("th"), ...heads.map(([name, dtypes]) => make("th", { colSpan: dtypes.length }, name))),
    make("tr", {}, make("th"), ...heads.flatMap(([, dtypes]) => dtypes.map((each) => make("th", {}, each)))));
  $("tbody").replaceChildren();
  $("#count").value = `${cells.length} cells in ${rows.length} ops; * is waived`;
  addRows();
}

Object.assign($("#verdict"), { className: gate.verdict, textContent: gate.verdict.toUpperCase() });
const { passed, failed, errors, skipped } = gate.totals;
$("#scope").append(`${gate.rehearsal ? "rehearsal" : gate.scope}: `,
  `${passed} passed, ${failed} failed, ${errors} errors, ${skipped} skipped`);
for (const [name, line] of Object.entries(figures)) {
  $("#figures").append(make("p", {}, make("b", {}, name), `: ${line}`));
  $("#backend").append(new Option(name));
}
const kinds = groupBy(gate.findings, (each) => `${each.blocking ? "Blocking" : each.waiver ? "Waived" : "Note"}: ${each.kind}`);
for (const [label, own] of [...kinds].sort()) {
  const group = make("details", {}, make("summary", {}, make(own[0].blocking ? "b" : "span", {}, `${label} (${own.length})`)));
  group.addEventListener("toggle", () => group.append(...own.map(showFinding)), { once: true });
  $("#findings").append(group);
}
for (const dtype of [...new Set(gate.cells.map((cell) => cell.dtype))].sort((a, b) => rank(a) - rank(b))) {
  $("#dtype").append(new Option(dtype));
}
for (const [state, mark] of Object.entries(MARKS)) {
  const box = make("input", { type: "checkbox", value: state, checked: true });
  $("#states").append(make("label", { className: state }, box, `${mark} ${state}`));
}
$("#filters").addEventListener("input", filter);
$("#filters").addEventListener("submit", (event) => event.preventDefault());
$("#more").addEventListener("click", addRows);
new IntersectionObserver((seen) => seen[0].isIntersecting && addRows()).observe($("#more"));
filter();
