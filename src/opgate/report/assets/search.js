// What the text in the search box matches.
const SPELLINGS = { float64: "fp64", float32: "fp32", float16: "fp16", bfloat16: "bf16", failing: "failed", known: "waived" };
const opNames = new Set(allCells.map((cell) => cell.op.toLowerCase()));

function matcherOf(search) {
  const text = search.trim().toLowerCase();
  const filter = Object.values(FILTERS).find(({ name }) => name === text && name.includes(" "));
  if (filter) return filter.holds;
  const byName = matcherOfText(text);
  return allCells.some(byName) ? byName : matcherOfTest(text);
}

// The cells that list a test, or that it entered and failed in. A part of its id will do.
function matcherOfTest(text) {
  const fits = (test) => test?.toLowerCase().includes(text);
  const failed = new Set(allFindings.filter((finding) => fits(finding.test)).flatMap((finding) => finding.cell || finding.kernels || []));
  const lists = (cell) => [cell.tests, cell.passing, cell.failing, cell.flaky].some((tests) => tests?.some(fits));
  return (cell) => failed.has(nameOf(cell)) || lists(cell);
}

// A case's id stands for its op and dtype. A gradient that has no kernel of its own belongs to its op.
function cellOfCase(id, op, dtype) {
  return `${opNames.has(op) ? op : op.replace(/(_grad)+$/, "")}/${dtype}`;
}

// A name as opgate prints it matches those cells. Other words may come in any order.
function matcherOfText(search) {
  const text = search
    .replace(/^aten::/, "")
    .replace(/^[\w-]+::(.+)\[(\w+)-.*/, cellOfCase)
    .replace(/\b(held|not) (up|run)\b/g, "$1_$2");
  const words = text.split(/[/\s,]+/).map((word) => (Object.hasOwn(SPELLINGS, word) ? SPELLINGS[word] : word));
  if (words.length === 1) {
    const term = termOf(words[0]);
    const fitsOp = opMatcher(words[0]);
    return (cell) => fitsOp(cell) || term?.holds(cell);
  }
  const stillBeingTyped = [...words.slice(0, -1), `${words.at(-1)}*`];
  const matchers = [matcherOfName(words), matcherOfWords(words.filter(Boolean)), matcherOfName(stillBeingTyped)];
  return matchers.find((matches) => allCells.some(matches)) || (() => false);
}

// What a word says if it is a backend, a dtype, a session or a state.
function termOf(word) {
  for (const backend of Object.keys(gate.backends)) {
    const dtype = allDtypes.find((name) => word === `${backend}_${name}`);
    if (word === backend) return { kind: "backend", holds: (cell) => cell.backend === backend };
    if (dtype) return { kind: "session", holds: (cell) => cell.backend === backend && cell.dtype === dtype };
  }
  if (allDtypes.includes(word)) return { kind: "dtype", holds: (cell) => cell.dtype === word };
  if (Object.hasOwn(FILTERS, word)) return { kind: Object.hasOwn(STATES, word) ? "state" : word, holds: FILTERS[word].holds };
  return null;
}

function opMatcher(word) {
  if (/[*?]/.test(word)) return (cell) => fitsGlob(cell.op.toLowerCase(), word);
  return (cell) => cell.op.toLowerCase().includes(word);
}

// A cell must fit one word of each kind, so `fp32 bf16 untested` finds the untested cells of both dtypes.
function matcherOfWords(words) {
  const ofOp = (word) => ({ kind: "op", holds: opNames.has(word) ? (cell) => cell.op.toLowerCase() === word : opMatcher(word) });
  const kinds = [...groupBy(words.map((word) => termOf(word) || ofOp(word)), (term) => term.kind).values()];
  return (cell) => kinds.every((terms) => terms.some((term) => term.holds(cell)));
}

function matcherOfName(parts) {
  const tests = parts.map((part) => (value) => !part || fitsGlob(value.toLowerCase(), part));
  const fits = (...values) => values.length === tests.length && values.every((value, index) => tests[index](value));
  return ({ backend, op, dtype }) => fits(backend, op) || fits(op, dtype) || fits(backend, op, dtype);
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
