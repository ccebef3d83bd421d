// Builds the page, and shows the view that the address holds.
let shownFilters = null;

// Excluded cells get rows of their own only when they are asked for, or when nothing else matches.
function cellsToShow(found, view) {
  if (Object.hasOwn(FILTERS, view.show)) return found.filter(FILTERS[view.show].holds);
  const counted = found.filter((cell) => cell.state !== "excluded");
  return counted.length ? counted : found;
}

// A link that is pasted or followed brings the map into view. Back and Forward keep their own places.
function showAddress() {
  showView();
  if (history.state !== SEEN && VIEW_KEYS.some((key) => readView()[key])) bringMapIntoView();
  history.replaceState(SEEN, "");
}

function showView() {
  const view = readView();
  if ($("#search").value !== view.search) $("#search").value = view.search;
  $("#backend").value = view.backend;
  $("#dtype").value = view.dtype;
  const filters = addressOf({ ...view, ...NO_CELL });
  if (filters !== shownFilters) {
    shownFilters = filters;
    const matches = matcherOf(view.search);
    const found = allCells.filter((cell) =>
      (!view.backend || cell.backend === view.backend) && (!view.dtype || cell.dtype === view.dtype) && matches(cell));
    for (const button of $("#states").children) {
      button.ariaPressed = String(button.value === view.show);
      button.querySelector("b").textContent = `${FILTERS[button.value].name} (${number(found.filter(FILTERS[button.value].holds).length)})`;
    }
    showMap(cellsToShow(found, view));
  }
  showPanel(view);
  markChosen(view.cell);
}

function startFilters() {
  $("#backend").append(...Object.keys(gate.backends).map((name) => new Option(name)));
  $("#dtype").append(...dtypesIn(allCells).map((name) => new Option(name)));
  for (const [value, { mark, meaning, holds }] of Object.entries(FILTERS)) {
    const onclick = () => filterBy({ show: readView().show === value ? "" : value });
    const button = make("button", { type: "button", value, onclick }, tag(value, mark), " ", bold(value), make("span", { className: "meaning" }, `: ${meaning}`));
    if (allCells.some(holds) || readView().show === value) $("#states").append(button);
  }
  // A search is one step of Back, however many keys it took.
  $("#search").oninput = ({ target }) => filterBy({ search: target.value }, Boolean(readView().search && !readView().cell));
  $("#backend").onchange = ({ target }) => filterBy({ backend: target.value });
  $("#dtype").onchange = ({ target }) => filterBy({ dtype: target.value });
  $("#reset").onclick = () => goTo({});
}

showOverview();
showFindings();
showWorkloads();
showHistory();
showSpeed();
if (allCells.length) {
  fillSection("cells");
  startFilters();
  startMap();
  addEventListener("popstate", showAddress);
  $("#explorer").addEventListener("keydown", (event) => {
    if (event.key === "Escape" && readView().cell) closePanel();
  });
}
showContents();
if (allCells.length) {
  history.replaceState(null, ""); // a reload is like a link
  showAddress();
}
