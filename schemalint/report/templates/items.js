"use strict";
// The matrices and the table of items. Text from the run reaches the page only as text nodes.

const PAGE_SIZE = 20;
const PREVIEW_LENGTH = 300;
const MOST_COMPARISONS = 4_000_000; // of lines or words, in marking two requests
const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const spell = new Intl.NumberFormat("en").format;

// All that is shown follows from this state, which the browser's history keeps for Back.
const NO_FILTERS = { search: "", result: "", field: "", cause: "", slice: "", cell: "", page: 0 };
const state = { ...NO_FILTERS, matrix: "0", ...run.start, ...history.state };
const sides = () => [...new Set([state.before, state.after])].map(Number);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const withAttributes = (node, attributes) => Object.assign(node, attributes);
const heading = (scope, ...children) => withAttributes(element("th", "", ...children), { scope });

// Which items match

const { words } = run;
const ORDER = ["broken", "fixed", "wrong", "differ", "right", ""];
const capitalized = (text) => text[0].toUpperCase() + text.slice(1);

// The name of each result. An item may have several. With a field chosen, the name says which.
function resultNames() {
  const both = sides().length > 1 ? " in both" : "";
  const named = (text) => (state.field ? `${state.field} ${text}` : capitalized(text));
  return {
    broken: named(words.broken),
    fixed: named(words.fixed),
    ...(both && { still: named(`${words.wrong} in ${run.sides[state.after]}`) }),
    wrong: named(words.wrong + both),
    right: named(words.right + both),
    differ: "Answers differ",
    unusable: "An unusable reply",
  };
}

// Each side knows whether it departs from the first. Two that both do may still agree.
const differ = (a, b) => a.differs !== b.differs || (a.differs === true && a.got !== b.got);

// What became of an item, or of one field of it.
function resultsOf(item, fieldName) {
  const [before, after = before] = sides().map((side) => item.replies[side]);
  if (!before || !after) return {};
  const results = { differ: differ(before, after), unusable: Boolean(before.failure || after.failure) };
  if (item.labels === null) return results;
  const field = run.fields.indexOf(fieldName);
  const score = (reply) => (field < 0 ? reply.score : (reply.fields[field] ?? (reply.failure ? 0 : NaN)));
  const merit = (reply) =>
    field < 0 ? (reply.merit ?? (run.wholeItems ? Math.floor(reply.score) : reply.score)) : score(reply);
  const change = merit(after) - merit(before);
  return {
    ...results,
    broken: change < -5e-10,
    fixed: change > 5e-10,
    still: score(after) < 1,
    wrong: score(before) < 1 && score(after) < 1,
    right: score(before) >= 1 && score(after) >= 1,
  };
}

// Search ignores case, accents, and the kind of quotation mark or dash.
function folded(text) {
  if (!/[^\0-\x7f]/.test(text)) return text.toLowerCase();
  const plain = text.replace(/[‘-‛ʼ′´]/g, "'").replace(/[“-‟«»″]/g, '"').replace(/[\p{Pd}−]/gu, "-");
  return plain.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}
const searchable = [];

// An item matches if it holds every word, in any order and in any of its texts.
function searchFor(query) {
  const [, named, number] = query.match(/^(#|item\s*)?(\d+)$/i) ?? [];
  const wanted = folded(query).split(/\s+/);
  const holds = (word) => (at) => at != null && (searchable[at] ??= folded(run.texts[at])).includes(word);
  const mentions = (item, replies) => {
    const texts = [item.input, item.labels, ...replies.flatMap((reply) => [reply.got, reply.text])];
    return wanted.every((word) => texts.some(holds(word)));
  };
  return { number: Number(number), mentions: named ? () => false : mentions };
}

const sliceOf = (item) => item.slice || "(none)";

// The items that pass every filter but `result`, by what became of them.
function candidates() {
  const shown = sides();
  const search = state.search.trim() && searchFor(state.search.trim());
  const [, causeSide, cause] = state.cause.match(/^(\d+):(.*)/s) ?? [];
  const [matrix, cellSide, row, column] = state.cell.split(":").map(Number);
  const found = [];
  for (const item of run.items) {
    const replies = shown.map((side) => item.replies[side]).filter(Boolean);
    const place = state.cell && item.replies[cellSide]?.places[matrix];
    if (state.slice && sliceOf(item) !== state.slice) continue;
    if (state.cause && item.replies[causeSide]?.cause !== cause) continue;
    if (state.cell && !(place && place[0] === row && place[1] === column)) continue;
    const numbered = search && item.number === search.number;
    if (search && !numbered && !search.mentions(item, replies)) continue;
    const results = resultsOf(item, state.field);
    found.push({ item, results, rank: numbered ? -1 : ORDER.findIndex((name) => !name || results[name]) });
  }
  return found.sort((a, b) => a.rank - b.rank);
}

const has = (result) => (match) => match.results[result];

// The table of items

function excerpt(className, label, pieces) {
  const marked = pieces.map((text, place) => (place % 2 && text ? element("mark", "", text) : text));
  return element("div", `value ${className}`, element("span", "", label), element("bdi", "", ...marked));
}

function scoreTag(item, reply) {
  if (reply.failure) return element("span", "tag bad", `unusable: ${reply.failure}`);
  if (item.labels === null) return null;
  if (reply.score >= 1) return element("span", "tag good", words.right);
  const share = Math.min(Math.max(Math.round(reply.score * 100), 1), 99);
  return element("span", "tag bad", reply.score > 0 ? `${share}% ${words.right}` : words.wrong);
}

const preview = (className, text) =>
  element("div", `clamp ${className}`, text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}…` : text);

function replyCell(item, side) {
  const reply = item.replies[side];
  const cell = element("td", "reply", element("b", "side", run.sides[side]));
  if (!reply) return cell;
  const mistakes = (reply.wrong ?? []).map(([field, got, expected]) =>
    element("div", "mistake", element("code", "", field), excerpt("got", "got", got), excerpt("label", words.label, expected)),
  );
  if (reply.moreWrong) mistakes.push(element("small", "", `and ${reply.moreWrong} more fields`));
  const answer = run.texts[reply.got] || run.texts[reply.text];
  cell.append(...[scoreTag(item, reply), ...(mistakes.length ? mistakes : [preview("mono", answer)])].filter(Boolean));
  return cell;
}

function block(title, text, note) {
  const body = withAttributes(element("pre", "", text), { tabIndex: 0 });
  return element("div", "", element("h3", "", title, note && element("small", "", note)), body);
}

// Which entries of each list are not in the longest sequence that both share.
function unshared(a, b) {
  const flags = [a, b].map((list) => list.map(() => false));
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < Math.min(endA, endB) && a[start] === b[start]) start++;
  while (start < Math.min(endA, endB) && a[endA - 1] === b[endB - 1]) [endA, endB] = [endA - 1, endB - 1];
  flags[0].fill(true, start, endA);
  flags[1].fill(true, start, endB);
  const [rows, columns] = [endA - start, endB - start];
  if (rows * columns > MOST_COMPARISONS) return flags;
  const same = (i, j) => a[start + i] === b[start + j];
  const longest = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = columns - 1; j >= 0; j--) {
      longest[i][j] = same(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows && j < columns; ) {
    if (same(i, j)) flags[0][start + i++] = flags[1][start + j++] = false;
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return flags;
}

// Each request as nodes. The lines that differ are tinted, and the words in them that differ are marked.
function markedRequests(replies) {
  const lines = replies.map((reply) => reply.request.map((at) => run.texts[at]).join("").split(/(?<=\n)/));
  if (lines.length < 2) return lines;
  const differs = unshared(...lines.map((side) => side.map((line) => line.replace(/,\n$/, "\n"))));
  const split = (line) => line.match(/[\p{L}\p{N}_]+|\s+|[^]/gu);
  const marks = unshared(...lines.map((side, place) => side.filter((_, n) => differs[place][n]).flatMap(split)));
  return lines.map((side, place) => {
    let next = 0;
    const word = (text) => (marks[place][next++] && !/^\s*\n|^\s\s/.test(text) ? element("mark", "", text) : text);
    return side.map((line, n) => (differs[place][n] ? element("span", "changed", ...split(line).map(word)) : line));
  });
}

// Both requests open together, each at its first difference.
function showRequests(row, open) {
  const requests = row.querySelectorAll(".request");
  for (const request of requests) request.parentNode.open = open;
  for (const request of requests) {
    const first = request.querySelector("mark") ?? row.querySelector(".request mark, .changed");
    if (open && first) request.scrollTop = first.offsetTop - 60;
  }
}

function replyInFull(reply, side, request, summary) {
  const [input, output, seconds, finish] = reply.usage;
  const usage = `${spell(input)} tokens in, ${spell(output)} out, ${seconds} s, finish: ${finish}`;
  const body = withAttributes(element("pre", `request ${side === sides()[0] ? "" : "after"}`, ...request), { tabIndex: 0 });
  const folder = element("details", "", element("summary", "", summary), body);
  folder.addEventListener("toggle", () => folder.isConnected && showRequests(folder.closest("tr"), folder.open));
  return element(
    "div",
    "",
    block(`Reply: ${run.sides[side]}`, run.texts[reply.text], usage),
    reply.cause && element("p", "muted", run.causes[side][reply.cause] ?? reply.cause),
    reply.error != null && block("Error", run.texts[reply.error]),
    folder,
  );
}

function details(item) {
  const shown = sides().filter((side) => item.replies[side]);
  const requests = markedRequests(shown.map((side) => item.replies[side]));
  const differs = requests.flat().some((line) => line instanceof Node);
  const summary = `The request${shown.length < 2 ? "" : differs ? ", with what differs marked" : ", the same in both"}`;
  const replies = shown.map((side, place) => replyInFull(item.replies[side], side, requests[place], summary));
  const labels = item.labels != null && block("Labels", run.texts[item.labels]);
  const cell = element(
    "td",
    "",
    element("div", "columns", block("Input", run.texts[item.input], item.slice), labels),
    element("div", "columns", ...replies),
  );
  return element("tr", "details", withAttributes(cell, { colSpan: 2 + sides().length }));
}

// An item's own change, and then that of the chosen field, which may have gone the other way.
function changeTags(item) {
  return [...new Set(["", state.field])].flatMap((field) => {
    const results = resultsOf(item, field);
    const kinds = ["fixed", "broken", ...(item.labels === null && !field ? ["differ"] : [])];
    const name = (kind) => `${state.field && (field || "item")} ${words[kind] ?? kind}`.trim();
    return kinds.filter((kind) => results[kind]).map((kind) => element("span", `tag ${kind}`, name(kind)));
  });
}

function tableRow({ item }) {
  const toggle = element("button", "toggle", String(item.number));
  withAttributes(toggle, { ariaExpanded: "false", ariaLabel: `Item ${item.number} in full` });
  const line = element(
    "tr",
    "item",
    element("td", "number", toggle, ...changeTags(item)),
    element("td", "input", preview("", run.texts[item.input])),
    ...sides().map((side) => replyCell(item, side)),
  );
  line.addEventListener("click", (event) => {
    if (event.target !== toggle && String(getSelection())) return;
    const wasOpen = toggle.ariaExpanded === "true";
    toggle.ariaExpanded = String(!wasOpen);
    if (wasOpen) line.nextElementSibling.remove();
    else line.after(details(item));
  });
  return line;
}

function setOptions(id, any, options) {
  const select = byId(id);
  const all = [...(any ? [["", any]] : []), ...options];
  select.options.length = all.length; // changed in place, so that an open list stays open
  all.forEach(([value, text], place) => withAttributes(select.options[place], { value, text }));
  select.value = state[id];
  select.closest("label").hidden = all.length < 2;
}

const slices = [...new Set(run.items.map(sliceOf))];

function showFilters(found) {
  const results = Object.entries(resultNames())
    .map(([value, name]) => [value, name, found.filter(has(value)).length])
    .filter(([value, , count]) => count || value === state.result);
  setOptions("result", "All", results.map(([value, name, count]) => [value, `${name} (${spell(count)})`]));
  setOptions("field", "Whole item", run.fields.length > 1 || state.field ? run.fields.map((name) => [name, name]) : []);
  const causes = sides().flatMap((side) =>
    Object.entries(run.causes[side]).map(([cause, title]) => [`${side}:${cause}`, `${run.sides[side]}: ${title}`]),
  );
  setOptions("cause", "Any", causes);
  setOptions("slice", "Any", slices.length > 1 ? slices.map((name) => [name, name]) : []);
  if (byId("search").value !== state.search) byId("search").value = state.search;

  const [matrix, side, row, column] = state.cell.split(":");
  const { field, classes } = state.cell ? run.matrices[matrix] : {};
  byId("cell").hidden = !state.cell;
  byId("cell").textContent = state.cell && `Only items whose ${field} is ${classes[row]}, where ${run.sides[side]} gave ${classes[column]}.`;
  byId("clear").ariaDisabled = String(Object.keys(NO_FILTERS).every((key) => key === "page" || !state[key]));
}

function showItems() {
  const found = candidates();
  const matches = state.result ? found.filter(has(state.result)) : found;
  const lastPage = Math.max(Math.ceil(matches.length / PAGE_SIZE) - 1, 0);
  state.page = Math.min(Math.max(state.page, 0), lastPage);
  const start = state.page * PAGE_SIZE;
  const visible = matches.slice(start, start + PAGE_SIZE);
  const titles = ["Item", "Input", ...sides().map((side) => run.sides[side])];
  byId("titles").replaceChildren(...titles.map((title) => heading("col", title)));
  byId("rows").replaceChildren(...visible.map(tableRow));
  const range = `${spell(start + 1)} to ${spell(start + visible.length)} of ${spell(matches.length)}`;
  byId("shown").textContent = matches.length ? `Items ${range}` : "No items match";
  // Not `disabled`, which would take the keyboard's focus away from the button.
  for (const id of ["first", "previous"]) byId(id).ariaDisabled = String(state.page === 0);
  for (const id of ["next", "last"]) byId(id).ariaDisabled = String(state.page === lastPage);
  showFilters(found);
}

// The matrices

function matrixCell(count, most, right, label, cell) {
  if (!count) return element("td", right ? "right" : "");
  const link = withAttributes(element("a", "", spell(count)), { href: "#items", ariaLabel: `${spell(count)}: ${label}` });
  link.dataset.filter = JSON.stringify({ cell });
  link.style.setProperty("--share", Math.sqrt(count / most));
  return element("td", right ? "right" : "wrong", link);
}

function showMatrices() {
  const number = Number(state.matrix);
  const { field, kind, classes, notes } = run.matrices[number];
  const counts = sides().map(() => classes.map(() => classes.map(() => 0)));
  sides().forEach((side, place) => {
    for (const item of run.items) {
      const [row, column] = item.replies[side]?.places[number] ?? [];
      if (row != null) counts[place][row][column] += 1;
    }
  });
  const most = Math.max(...counts.flat(2));
  const all = classes.map((_, place) => place);
  const rows = all.filter((row) => counts.some((table) => table[row].some(Boolean)));
  const columns = all.filter((c) => rows.includes(c) || counts.some((table) => table.some((row) => row[c])));
  const card = (side, place) => {
    const titles = columns.map((c) => heading("col", withAttributes(element("span", classes[c].length > 3 ? "upright" : "", classes[c]), { title: classes[c] })));
    const body = rows.map((row) => {
      const cell = (c) =>
        matrixCell(counts[place][row][c], most, row === c, `${classes[row]} answered as ${classes[c]}`, `${number}:${side}:${row}:${c}`);
      return element("tr", "", heading("row", element("div", "", classes[row])), ...columns.map(cell));
    });
    const corner = element("td", "corner", `${kind === "scores" ? "Predicted" : "Answer"} →\n${capitalized(words.label)} ↓`);
    const table = element("table", "matrix", element("thead", "", element("tr", "", corner, ...titles)), element("tbody", "", ...body));
    const title = element("h3", "", `${run.sides[side]} `, element("code", "", field));
    return element("div", "card pad", title, notes[side] && element("p", "muted", notes[side]), element("div", "scroll", table));
  };
  byId("matrices").replaceChildren(...sides().map(card));
  setOptions("matrix", null, run.matrices.map((each, place) => [String(place), each.field]));
}

// Changes of state

function showSides() {
  for (const id of ["before", "after"].filter(byId)) {
    setOptions(id, null, run.sides.map((name, side) => [String(side), name]));
  }
  for (const card of document.querySelectorAll("[data-side]")) {
    card.hidden = !sides().includes(Number(card.dataset.side));
    card.style.order = Number(card.dataset.side === state.after);
  }
  if (byId("matrices")) showMatrices();
}

function change(changes) {
  const sidesChanged = ["before", "after", "matrix"].some((key) => key in changes);
  const stale = "before" in changes || "after" in changes ? { cause: "", cell: "" } : {};
  Object.assign(state, { page: 0 }, stale, changes);
  if (sidesChanged) showSides();
  showItems();
  history.replaceState(state, "");
}

for (const id of ["before", "after", "matrix", "result", "field", "cause", "slice"].filter(byId)) {
  byId(id).addEventListener("change", () => change({ [id]: byId(id).value }));
}
byId("search").addEventListener("input", () => change({ search: byId("search").value }));
byId("clear").addEventListener("click", () => change(NO_FILTERS));
for (const [id, step] of Object.entries({ first: -Infinity, previous: -1, next: 1, last: Infinity })) {
  byId(id).addEventListener("click", () => {
    change({ page: state.page + step });
    if (byId("items").getBoundingClientRect().top < 0) byId("items").scrollIntoView();
  });
}
// A link to #items with `data-filter` shows just the items that it counts. It makes its entry in
// the history first, so that the entry before it keeps its own filters.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-filter]");
  if (!link) return;
  event.preventDefault();
  history.pushState(state, "", "#items");
  change({ ...NO_FILTERS, ...JSON.parse(link.dataset.filter) });
  byId("items").focus({ preventScroll: true });
  byId("items").scrollIntoView();
});
// Following a link within the page makes an entry in the history that has no state yet.
addEventListener("popstate", (event) => (event.state ? change(event.state) : history.replaceState(state, "")));
addEventListener("pageshow", (event) => event.persisted && change({ ...state }));
showSides();
showItems();
