// What the text in the search box matches.
const SPELLINGS = { float64: "fp64", float32: "fp32", float16: "fp16", bfloat16: "bf16", failing: "failed" };
const opNames = new Set(allCells.map((cell) => cell.op.toLowerCase()));

// A name as opgate prints it matches those cells. Other words may come in any order.
function matcherOf(search) {
  const text = search.trim().toLowerCase()
    .replace(/^aten::/, "")
    .replace(/^[\w-]+::(.+)\[(\w+)-.*/, "$1/$2") // a case's id stands for its op and dtype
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
