// The address holds the view, so links, reload and Back work. Every change goes through the address.
const VIEW_KEYS = ["search", "backend", "dtype", "show", "cell"];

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
  if (replaces) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  showView();
}

// A new filter leaves no panel of an earlier cell.
const filterBy = (changes, replaces) => goTo({ ...readView(), cell: "", ...changes }, replaces);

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

function bringMapIntoView() {
  const isNarrow = getComputedStyle($("#explorer")).display !== "grid";
  $(isNarrow ? "#explorer" : "#cells").scrollIntoView();
}

const cellsByName = new Map(gate.cells.map((cell) => [nameOf(cell), cell]));

function cellLink(name) {
  if (!cellsByName.has(name)) return make("span", {}, name);
  return linkTo({ search: cellsByName.get(name).op, cell: name }, name);
}

// Plain text matches a part of an op, or a backend, dtype or session. Globs and `backend/op/dtype` match whole names.
function matcherOf(search) {
  // A case's id, such as `catalog::abs[fp32-matrix-eager]`, stands for its op and dtype.
  const text = search.trim().toLowerCase().replace(/^aten::/, "").replace(/^[\w-]+::(.+)\[(\w+)-.*/, "$1/$2");
  const parts = text.split(/[/\s]+/);
  if (parts.length === 1 && !/[*?]/.test(text)) {
    return ({ backend, op, dtype }) =>
      op.toLowerCase().includes(text) || [backend, dtype, `${backend}_${dtype}`].includes(text);
  }
  const exact = matcherOfParts(parts);
  if (gate.cells.some(exact)) return exact;
  return matcherOfParts([...parts.slice(0, -1), `${parts.at(-1)}*`]); // it is still being typed
}

function matcherOfParts(parts) {
  const tests = parts.map((part) => (value) => !part || fitsGlob(value.toLowerCase(), part));
  const fits = (...values) => values.length === tests.length && values.every((value, index) => tests[index](value));
  return ({ backend, op, dtype }) => fits(op) || fits(backend, op) || fits(op, dtype) || fits(backend, op, dtype);
}

// Without a regular expression, which many stars could keep busy for minutes.
function fitsGlob(text, glob) {
  let at = 0;
  let next = 0;
  let star = -1;
  let resume = 0;
  while (at < text.length) {
    if (glob[next] === "*") {
      star = next++;
      resume = at;
    } else if (glob[next] === "?" || glob[next] === text[at]) {
      at++;
      next++;
    } else if (star >= 0) {
      next = star + 1;
      at = ++resume;
    } else {
      return false;
    }
  }
  return /^\**$/.test(glob.slice(next));
}
