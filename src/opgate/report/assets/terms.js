// The words of the report, each with its meaning.
const STATES = {
  failed: { mark: "✗", name: "failing", meaning: "a test aimed at the cell failed, crashed or hung" },
  fallback: { mark: "↩", name: "fallback", meaning: "another kernel did its work, such as the CPU's" },
  held_up: { mark: "‖", name: "held up", meaning: "its tests meet another kernel's fault, so it cannot be judged" },
  not_run: { mark: "?", name: "not run", meaning: "a planned test has no result" },
  proven: { mark: "✓", name: "proven", meaning: "tests ran it, and notice each wrong output that was tried" },
  reached: { mark: "~", name: "reached", meaning: "tests ran it, and may miss a wrong output" },
  untested: { mark: "·", name: "untested", meaning: "no passing test ran it" },
  unsupported: { mark: "–", name: "unsupported", meaning: "the device lacks the dtype" },
  excluded: { mark: "∅", name: "excluded", meaning: "the backend claims it, and this run does not count it" },
};
const CORRUPTIONS = {
  zeros: "all zeros",
  scaled: "a few percent off",
  one_element: "wrong in its last element",
  too_high: "too high in one element",
  too_low: "too low in one element",
  nan: "NaN in one element",
};

// What one click can narrow the map to.
const FILTERS = {
  blocks: { mark: "!", name: "blocks", meaning: "it makes the gate fail", holds: blocks },
  new: { mark: "✗", name: "new failure", meaning: "the baseline does not have it", holds: isNewlyFaulty },
  waived: { mark: "( )", name: "known", meaning: "it is waived, or the baseline has it", holds: (cell) => isFaulty(cell) && !blocks(cell) },
  suspect: { mark: "*", name: "suspect", meaning: "a failing test entered it, so it may be wrong", holds: isSuspect },
  ordinary: { mark: "✗", name: "faulty on ordinary input", meaning: "as everyday use would show", holds: (cell) => cell.severity === "ordinary" },
  edge: { mark: "△", name: "faulty only on other input", meaning: "such as a layout, an attribute or NaN", holds: (cell) => cell.severity === "edge" },
};
for (const [state, terms] of Object.entries(STATES)) {
  FILTERS[state] = { ...terms, holds: (cell) => cell.state === state };
}

const SHOWN_CLASSES = 3;

// The classes of input to which some failures are confined.
function onlyOn(inputClasses) {
  const names = [...inputClasses];
  if (names.length > SHOWN_CLASSES + 1) names.splice(SHOWN_CLASSES, Infinity, `${names.length - SHOWN_CLASSES} more classes of input`);
  const last = names.pop();
  return `only on ${names.length ? `${names.join(", ")} and ` : ""}${last}`;
}

function markOf(cell) {
  const mark = cell.state === "failed" && cell.severity === "edge" ? FILTERS.edge.mark : STATES[cell.state].mark;
  if (blocks(cell)) return `${mark}!`;
  if (isSuspect(cell)) return `${mark}*`;
  return isFaulty(cell) ? `(${mark})` : mark;
}

function classOf(cell) {
  if (blocks(cell)) return "blocks";
  if (isSuspect(cell)) return "suspect";
  return cell.severity === "edge" ? "edge" : cell.state;
}

function stateInWords(cell) {
  const words = [STATES[cell.state].name];
  if (cell.severity) words.push(cell.severity === "edge" ? onlyOn(cell.input_classes) : "on ordinary input");
  if (isSuspect(cell)) words.push("suspect");
  if (isNewlyFaulty(cell)) words.push("new");
  if (blocks(cell)) words.push("blocks");
  else if (isFaulty(cell)) words.push(cell.waived ? "waived" : "known");
  return words.join(", ");
}
