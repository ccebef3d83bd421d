// The address holds the view, so links, reload and Back work. Every change goes through the address.
const VIEW_KEYS = ["search", "backend", "dtype", "show", "cell", "fault"];
const NO_CELL = { cell: "", fault: "" };
const SEEN = "seen"; // the state of each step of the history that the page has shown

function readView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW_KEYS.map((key) => [key, parameters.get(key) || ""]));
}

function addressOf(view) {
  const given = VIEW_KEYS.filter((key) => view[key]).map((key) => [key, view[key]]);
  // An empty fragment would scroll to the top.
  return `#${new URLSearchParams(given).toString().replaceAll("%2F", "/") || "all"}`;
}

function goTo(view, replaces = false) {
  const address = addressOf(view);
  if (address === location.hash) return;
  if (replaces) history.replaceState(SEEN, "", address);
  else history.pushState(SEEN, "", address);
  showView();
}

// A new filter leaves no panel of an earlier cell.
const filterBy = (changes, replaces) => goTo({ ...readView(), ...NO_CELL, ...changes }, replaces);

// A link from elsewhere on the page into the map.
function linkTo(view, ...children) {
  const link = make("a", { href: addressOf(view) }, ...children);
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    goTo(view); // before any scrolling, so that Back returns to the link
    bringMapIntoView();
    tabStop?.focus({ preventScroll: true });
  };
  return link;
}

// On a phone, the filters and a cell's panel would leave no room for the map.
function bringMapIntoView() {
  const isNarrow = getComputedStyle($("#explorer")).display !== "grid";
  $(isNarrow && readView().cell ? "#explorer" : "#cells").scrollIntoView();
  // Only now is it known how much of the map the panel hides.
  $("#map").scrollTop = 0;
  markChosen(readView().cell);
}

// With a fault, the cell's panel opens at that one.
function cellLink(name, fault) {
  if (!cellsByName.has(name)) return make("span", { className: "name" }, name);
  return linkTo({ search: cellsByName.get(name).op, cell: name, fault: fault && String(faults.indexOf(fault) + 1) }, name);
}
