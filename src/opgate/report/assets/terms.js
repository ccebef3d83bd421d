// The words of the report, each with its meaning.
const DTYPES = ["fp64", "fp32", "fp16", "bf16", "fp8_e4m3", "fp8_e5m2", "int64", "int32", "int16", "int8", "uint8", "bool"];
const dtypeRank = (dtype) => (DTYPES.includes(dtype) ? DTYPES.indexOf(dtype) : DTYPES.length);

const STATES = {
  failed: { mark: "✗", name: "failing", meaning: "a test aimed at the cell failed, crashed or hung" },
  fallback: { mark: "↩", name: "fallback", meaning: "another kernel did its work, such as the CPU's" },
  held_up: { mark: "‖", name: "held up", meaning: "its tests meet another kernel's fault, so it cannot be judged" },
  not_run: { mark: "?", name: "not run", meaning: "a planned test has no result" },
  proven: { mark: "✓", name: "proven", meaning: "tests ran it, and notice each wrong output that was tried" },
  reached: { mark: "~", name: "reached", meaning: "tests ran it, and may miss a wrong output" },
  untested: { mark: "·", name: "untested", meaning: "no passing test ran it" },
  unsupported: { mark: "–", name: "unsupported", meaning: "the device lacks the dtype" },
};
const CORRUPTIONS = {
  zeros: "all zeros",
  scaled: "a few percent off",
  one_element: "wrong in its last element",
  too_high: "too high in one element",
  too_low: "too low in one element",
  nan: "NaN in one element",
};

const isFaulty = (cell) => cell.state === "failed" || cell.state === "fallback";
const blockingCells = new Set(
  [...faults.flatMap((fault) => fault.findings), ...gate.findings].filter((each) => each.blocking).map((each) => each.cell));
const blocks = (cell) => blockingCells.has(nameOf(cell));

// What one click can narrow the map to.
const FILTERS = {
  blocks: { mark: "!", name: "blocks", meaning: "nothing excuses it", holds: blocks },
  waived: { mark: "( )", name: "excused", meaning: "by a waiver or the baseline", holds: (cell) => isFaulty(cell) && !blocks(cell) },
  ordinary: { mark: "✗", name: "faulty on ordinary input", meaning: "as everyday use would show", holds: (cell) => cell.severity === "ordinary" },
  edge: { mark: "△", name: "faulty only at an edge", meaning: "such as NaN or an empty tensor", holds: (cell) => cell.severity === "edge" },
};
for (const [state, terms] of Object.entries(STATES)) {
  FILTERS[state] = { ...terms, holds: (cell) => cell.state === state };
}

function markOf(cell) {
  const mark = cell.state === "failed" && cell.severity === "edge" ? FILTERS.edge.mark : STATES[cell.state].mark;
  if (blocks(cell)) return `${mark}!`;
  return isFaulty(cell) ? `(${mark})` : mark;
}

function classOf(cell) {
  if (blocks(cell)) return "blocks";
  return cell.severity === "edge" ? "edge" : cell.state;
}

function stateInWords(cell) {
  const words = [STATES[cell.state].name];
  if (cell.severity) words.push(cell.severity === "edge" ? "only at an edge" : "on ordinary input");
  if (blocks(cell)) words.push("blocks");
  else if (isFaulty(cell)) words.push(cell.waived ? "waived" : "excused");
  return words.join(", ");
}
