// The heat map. Rows are made as they come into view, so the size of a report does not matter.
const BATCH = 100;
const MOVES = {
  ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
  PageUp: [-20, 0], PageDown: [20, 0], Home: [0, -Infinity], End: [0, Infinity],
};
let rows = []; // each has an `op`, and its `cells` by column
let columns = []; // each has a `backend` and a `dtype`
let tabStop = null; // the one button of the map that Tab reaches

function urgency(cells) {
  if (cells.some((cell) => blocks(cell) || cell.state === "not_run")) return 0;
  if (cells.some((cell) => cell.severity === "ordinary")) return 1;
  if (cells.some((cell) => isFaulty(cell) || isSuspect(cell) || cell.state === "held_up")) return 2;
  return cells.some((cell) => cell.tests.length) ? 3 : 4;
}

function showMap(cells) {
  const heads = [...groupBy(cells, (cell) => cell.backend)].map(([backend, own]) => ({ backend, dtypes: dtypesIn(own) }));
  columns = heads.flatMap(({ backend, dtypes }) => dtypes.map((dtype, index) => ({ backend, dtype, className: index ? "" : "first" })));
  rows = [...groupBy(cells, (cell) => cell.op)].map(([op, own]) => {
    const byColumn = new Map(own.map((cell) => [`${cell.backend} ${cell.dtype}`, cell]));
    return { op, urgency: urgency(own), cells: columns.map(({ backend, dtype }) => byColumn.get(`${backend} ${dtype}`)) };
  });
  rows.sort((a, b) => a.urgency - b.urgency || (a.op < b.op ? -1 : 1));
  const backendHeading = ({ backend, dtypes }) =>
    make("th", { colSpan: dtypes.length, scope: "col", className: "first" }, make("span", {}, backend));
  $("thead").replaceChildren(
    make("tr", {}, make("td", {}), heads.map(backendHeading)),
    make("tr", {}, make("th", { scope: "col" }, "op"), columns.map(({ dtype, className }) => make("th", { scope: "col", className }, dtype))));
  $("tbody").replaceChildren();
  $("#map").scrollTo(0, 0);
  $("#count").value = `${plural(cells.length, "cell")} of ${plural(rows.length, "op")}, worst first`;
  makeRowsUpTo(BATCH);
  tabStop = null;
  setTabStop($("tbody button"));
  measureNames();
}

// The names of the ops stay at the left, and a backend's heading stays beside them.
function measureNames() {
  $("#map").style.setProperty("--names", `${$("thead td").offsetWidth}px`);
}

function makeRowsUpTo(count) {
  for (const { op, cells } of rows.slice($("tbody").rows.length, count)) {
    $("tbody").append(make("tr", {}, make("th", { scope: "row" }, breakable(op)), columns.map((column, index) =>
      make("td", { className: column.className }, cells[index] ? cellButton(cells[index]) : markOfUnshown(op, column)))));
  }
  const made = $("tbody").rows.length;
  $("#more").textContent = rows.length ? `${number(made)} of ${number(rows.length)} ops are shown. Scroll for more.` : whyNoRows();
  $("#more").hidden = made > 0 && made >= rows.length;
}

const breakable = (op) => op.split(/(?<=[^_]_)/).map((word) => [word, make("wbr")]);

function whyNoRows() {
  const matches = matcherOf(readView().search);
  const unprobed = [...unprobedOps].flatMap(([backend, ops]) => [...ops].map((op) => ({ backend, op, dtype: "" })));
  const names = readView().search ? unprobed.filter(matches).map(({ backend, op }) => `${backend}/${op}`) : [];
  if (!names.length) return "No cell matches.";
  return `No cell matches. These have a kernel that this run excludes and does not probe: ${shortened(names.join(", "), 300)}`;
}

// Only a kernel that the backend does not claim leaves a gap.
function markOfUnshown(op, { backend, dtype }) {
  const name = `${backend}/${op}/${dtype}`;
  const cell = cellsByName.get(name);
  const mark = (text, meaning) => make("span", { className: "unshown", role: "img", title: `${name}: ${meaning}` }, text);
  if (cell && cell.state !== "excluded") return mark("…", `hidden by the filters (${stateInWords(cell)})`);
  if (cell) return mark(STATES.excluded.mark, "excluded from this run");
  return unprobedOps.get(backend).has(op) && mark(STATES.excluded.mark, "excluded from this run, and not probed");
}

function cellButton(cell) {
  const title = `${nameOf(cell)}: ${stateInWords(cell)}`;
  return make("button", { type: "button", className: classOf(cell), value: nameOf(cell), title, ariaLabel: title, tabIndex: -1 }, markOf(cell));
}

function buttonAt(row, column) {
  if (row >= $("tbody").rows.length) makeRowsUpTo(row + BATCH);
  return $("tbody").rows[row].cells[column + 1].firstChild;
}

function setTabStop(button) {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = button;
  if (button) button.tabIndex = 0;
}

function markChosen(name) {
  $("tbody [aria-current]")?.removeAttribute("aria-current");
  const cell = cellsByName.get(name);
  const row = rows.findIndex((each) => each.cells.includes(cell));
  if (!cell || row < 0) return;
  const button = buttonAt(row, rows[row].cells.indexOf(cell));
  button.setAttribute("aria-current", "true");
  setTabStop(button);
  button.scrollIntoView({ block: "nearest", inline: "nearest" });
  // On a phone the panel lies over the lower part of the screen.
  const hidden = button.getBoundingClientRect().bottom - $("#detail").getBoundingClientRect().top;
  if (getComputedStyle($("#detail")).position === "fixed" && hidden > 0) $("#map").scrollBy(0, hidden + 8);
}

// Sideways, a move skips the gaps. Up and down, it goes to the nearest cell of the next row.
function move(event) {
  if (!MOVES[event.key] || event.altKey || !event.target.value) return;
  event.preventDefault();
  const [down, right] = MOVES[event.key];
  const from = event.target.parentElement.cellIndex - 1;
  const row = Math.min(Math.max(event.target.closest("tr").sectionRowIndex + down, 0), rows.length - 1);
  let filled = rows[row].cells.flatMap((cell, column) => (cell ? [column] : []));
  if (right) filled = filled.filter((column) => Math.sign(column - from) === Math.sign(right));
  filled.sort((a, b) => Math.abs(a - from) - Math.abs(b - from));
  if (!filled.length) return;
  setTabStop(buttonAt(row, Number.isFinite(right) ? filled[0] : filled.at(-1)));
  tabStop.focus();
}

function startMap() {
  new ResizeObserver(measureNames).observe($("table"));
  $("tbody").onkeydown = move;
  $("tbody").onclick = (event) => event.target.value && goTo({ ...readView(), ...NO_CELL, cell: event.target.value });
  $("#map").onscroll = ({ target }) => {
    if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) makeRowsUpTo($("tbody").rows.length + BATCH);
  };
}
