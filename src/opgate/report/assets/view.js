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
  link.onclick = () => $("#cells").scrollIntoView();
  return link;
}

const cellsByName = new Map(gate.cells.map((cell) => [nameOf(cell), cell]));

function cellLink(name) {
  if (!cellsByName.has(name)) return make("span", {}, name);
  return linkTo({ search: cellsByName.get(name).op, cell: name }, name);
}

// Plain text matches any part of an op. A glob matches a whole op, and so do the parts of `backend/op/dtype`.
function matcherOf(search) {
  const text = search.trim().toLowerCase().replace(/^aten::/, "");
  const parts = text.split(/[/\s]+/);
  if (parts.length === 1 && !/[*?]/.test(text)) return (cell) => cell.op.toLowerCase().includes(text);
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
