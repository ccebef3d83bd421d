// The report's data, and the means to make elements. Strings become text nodes: nothing here parses HTML.
const { gate, why, aboutBackends, faults, excluded, kindTitles, changeKinds } =
  JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);
const present = (children) => children.flat(Infinity).filter((child) => child);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

const line = (...children) => make("p", {}, ...children);
const softLine = (...children) => make("p", { className: "soft" }, ...children);
const bold = (text) => make("b", {}, text);
const soft = (text) => make("span", { className: "soft" }, text);
// For opgate's own sentences, in which backticks stand around code.
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));
const tag = (className, text) => make("span", { className: `tag ${className}` }, text);
const number = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (cell) => `${cell.backend}/${cell.op}/${cell.dtype}`;
const shortTime = (time) => `${time.slice(0, 16).replace("T", " ")} UTC`;
const shortCommit = (commits) => commits.split(" ").map((commit) => commit.slice(0, 10)).join(" and ");
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
// A run of the history, or the baseline's.
const runInWords = ({ time, commit }) => `${time.slice(0, 10)}${commit.trim() && `, commit ${shortCommit(commit)}`}`;
// Rounded down, so that 99.96% never reads as all.
const percent = (share) => `${(Math.floor(share * 10) / 10).toFixed(1)}%`;

function shortened(text, width) {
  if (text.length <= width) return text;
  const space = text.lastIndexOf(" ", width);
  return `${text.slice(0, space >= width / 2 ? space : width)}…`;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Its content is made when it is first opened.
function folded(summary, makeContent, open = false) {
  const details = make("details", { open }, make("summary", {}, summary));
  const fill = () => details.append(make("div", {}, makeContent()));
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  return details;
}

// The first of some items, and a button that says how many are left and shows more.
function cutList(items, makeItem, first, className = "") {
  const list = make("div", { className });
  const more = make("button", { type: "button", onclick: showMore });
  // The button may go away, so the focus moves on to the first new item.
  function showMore() {
    const position = list.children.length;
    extend(100);
    const item = list.children[position];
    const target = item.matches("details") ? item.firstChild : item;
    if (!target.matches("a, summary")) target.tabIndex = -1;
    target.focus();
  }
  function extend(count) {
    const start = list.children.length;
    list.append(...items.slice(start, start + count).map((item, index) => makeItem(item, start + index)));
    more.textContent = `Show more (${number(list.children.length)} of ${number(items.length)} are shown)`;
    more.hidden = list.children.length >= items.length;
  }
  extend(first);
  return make("div", {}, list, more);
}

const COPIED_MILLISECONDS = 1500;

function command(text) {
  const code = make("pre", {}, text);
  const button = make("button", { type: "button", ariaLive: "polite" }, "Copy");
  let reset = null;
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A page that is served without TLS has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    clearTimeout(reset);
    reset = setTimeout(() => { button.textContent = "Copy"; }, COPIED_MILLISECONDS);
  };
  return make("div", { className: "command" }, code, button);
}

function fillSection(id, ...children) {
  const section = document.getElementById(id);
  section.append(...present(children));
  section.hidden = false;
}
