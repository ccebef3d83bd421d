// Builds the page, and shows the view that the address holds.
let shownFilters = null;

function showView() {
  const view = readView();
  if ($("#search").value !== view.search) $("#search").value = view.search;
  $("#backend").value = view.backend;
  $("#dtype").value = view.dtype;
  const filters = addressOf({ ...view, cell: "" });
  if (filters !== shownFilters) {
    shownFilters = filters;
    const matches = matcherOf(view.search);
    const found = gate.cells.filter((cell) =>
      (!view.backend || cell.backend === view.backend) && (!view.dtype || cell.dtype === view.dtype) && matches(cell));
    for (const button of $("#states").children) {
      button.ariaPressed = String(button.value === view.show);
      button.querySelector("b").textContent = `${FILTERS[button.value].name} (${number(found.filter(FILTERS[button.value].holds).length)})`;
    }
    showMap(Object.hasOwn(FILTERS, view.show) ? found.filter(FILTERS[view.show].holds) : found);
  }
  showPanel(view.cell);
  markChosen(view.cell);
}

function startFilters() {
  const distinct = (key) => [...new Set(gate.cells.map((cell) => cell[key]))];
  $("#backend").append(...Object.keys(gate.backends).map((name) => new Option(name)));
  $("#dtype").append(...distinct("dtype").sort((a, b) => dtypeRank(a) - dtypeRank(b)).map((name) => new Option(name)));
  for (const [value, { mark, meaning, holds }] of Object.entries(FILTERS)) {
    const onclick = () => filterBy({ show: readView().show === value ? "" : value });
    const button = make("button", { type: "button", value, onclick }, tag(value, mark), " ", bold(value), `: ${meaning}`);
    if (gate.cells.some(holds) || readView().show === value) $("#states").append(button);
  }
  // A search is one step of Back, however many keys it took.
  $("#search").oninput = ({ target }) => filterBy({ search: target.value }, Boolean(readView().search && !readView().cell));
  $("#backend").onchange = ({ target }) => filterBy({ backend: target.value });
  $("#dtype").onchange = ({ target }) => filterBy({ dtype: target.value });
  $("#reset").onclick = () => goTo({});
}

showOverview();
showFindings();
showTrends();
showSpeed();
if (gate.cells.length) {
  fillSection("cells");
  startFilters();
  startMap();
  showView();
  addEventListener("popstate", showView);
  $("#explorer").addEventListener("keydown", (event) => {
    if (event.key === "Escape" && readView().cell) closePanel();
  });
  if (VIEW_KEYS.some((key) => readView()[key])) bringMapIntoView();
}
showContents();
