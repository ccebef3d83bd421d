// The heat map. Rows are made as they come into view, so the size of a report does not matter.
const BATCH = 100;
const MOVES = {
  ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
  PageUp: [-20, 0], PageDown: [20, 0], Home: [0, -Infinity], End: [0, Infinity],
};
let rows = []; // each has an `op`, and its `cells` by column
let tabStop = null; // the one button of the map that Tab reaches

function urgency(cells) {
  if (cells.some((cell) => blocks(cell) || cell.state === "not_run")) return 0;
  if (cells.some((cell) => cell.severity === "ordinary")) return 1;
  if (cells.some((cell) => isFaulty(cell) || cell.state === "held_up")) return 2;
  return cells.some((cell) => cell.tests.length) ? 3 : 4;
}

function showMap(cells) {
  const heads = [...groupBy(cells, (cell) => cell.backend)].map(([backend, own]) => ({
    backend, dtypes: [...new Set(own.map((cell) => cell.dtype))].sort((a, b) => dtypeRank(a) - dtypeRank(b)),
  }));
  const columns = heads.flatMap(({ backend, dtypes }) => dtypes.map((dtype) => `${backend} ${dtype}`));
  rows = [...groupBy(cells, (cell) => cell.op)].map(([op, own]) => {
    const byColumn = new Map(own.map((cell) => [`${cell.backend} ${cell.dtype}`, cell]));
    return { op, urgency: urgency(own), cells: columns.map((column) => byColumn.get(column)) };
  });
  rows.sort((a, b) => a.urgency - b.urgency || (a.op < b.op ? -1 : 1));
  $("thead").replaceChildren(
    make("tr", {}, make("td", {}), heads.map(({ backend, dtypes }) => make("th", { colSpan: dtypes.length, scope: "col" }, backend))),
    make("tr", {}, make("th", { scope: "col" }, "op"), heads.flatMap(({ dtypes }) => dtypes.map((each) => make("th", { scope: "col" }, each)))));
  $("tbody").replaceChildren();
  $("#map").scrollTo(0, 0);
  $("#count").value = `${plural(cells.length, "cell")} of ${plural(rows.length, "op")}, worst first`;
  makeRowsUpTo(BATCH);
  tabStop = null;
  setTabStop($("tbody button"));
  $("#map").style.setProperty("--names", `${$("thead td").offsetWidth}px`);
}

function makeRowsUpTo(count) {
  for (const { op, cells } of rows.slice($("tbody").rows.length, count)) {
    $("tbody").append(make("tr", {}, make("th", { scope: "row" }, op), cells.map((cell) => make("td", {}, cell && cellButton(cell)))));
  }
  const made = $("tbody").rows.length;
  $("#more").textContent = rows.length ? `${number(made)} of ${number(rows.length)} ops are shown. Scroll for more.` : "No cell matches. Those that the pipeline or a filter leaves out are not here.";
  $("#more").hidden = made > 0 && made >= rows.length;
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
  let columns = rows[row].cells.flatMap((cell, column) => (cell ? [column] : []));
  if (right) columns = columns.filter((column) => Math.sign(column - from) === Math.sign(right));
  columns.sort((a, b) => Math.abs(a - from) - Math.abs(b - from));
  if (!columns.length) return;
  setTabStop(buttonAt(row, Number.isFinite(right) ? columns[0] : columns.at(-1)));
  tabStop.focus();
}

function startMap() {
  $("tbody").onkeydown = move;
  $("tbody").onclick = (event) => event.target.value && goTo({ ...readView(), cell: event.target.value });
  $("#map").onscroll = ({ target }) => {
    if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) makeRowsUpTo($("tbody").rows.length + BATCH);
  };
}
