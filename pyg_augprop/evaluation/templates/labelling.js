"use strict";
// Answers the review list. labelling.py makes the task; users' text only ever becomes text nodes.
const $ = (id) => document.getElementById(id);
const task = JSON.parse($("task").textContent);
const { rows } = task, cards = [...$("rows").children], search = $("search");
const NONE = "(none)", SKIP = "(skip)";

// All that is stored: each [row, answer] in order, and the file that holds just these, if any.
let state = { log: [], file: null };
let answers, current, options, marked;

const fold = (name) => name.normalize("NFKC").toLowerCase().replace(/\s|\.$/g, "");
// Names that the trainer would refuse as two spellings of one class have one essence.
const essence = (name) => fold(name).replace(/^0+(?=\d+$)/, "");

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    $("unstored").hidden = false;
  }
}

function load() {
  withStorage((storage) => (state = JSON.parse(storage.getItem(task.key)) ?? state));
  showAnswers();
  show(nextOpen(0));
}

function store(log, file = null) {
  state = { log, file };
  withStorage((storage) => storage.setItem(task.key, JSON.stringify(state)));
  showAnswers();
}

function answer(name) {
  store([...state.log, [current, name]]);
  show(nextOpen(current));
}

function undo() {
  if (!state.log.length) return;
  const [row] = state.log.at(-1);
  store(state.log.slice(0, -1));
  show(row);
}

function nextOpen(from) {
  const open = [...rows.keys()].filter((row) => !answers.has(row));
  return open.find((row) => row >= from) ?? open[0] ?? from;
}

// As data/spreadsheet.py writes cells: none is a formula, and the reader drops the apostrophe.
function cell(text) {
  const formula = /^'*([\t\r]|\s*[=+@-])/.test(text) && !/^-\d+(\.\d+)?$/.test(text);
  return `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function save() {
  if (!answers.size) return;
  const lines = rows.flatMap(({ id, reason, suggested }, row) =>
    answers.has(row) ? [id, answers.get(row), reason, suggested].map(cell).join() : [],
  );
  // A new name each time: a browser would number a second file, and the command read the first.
  const file = `answers-${new Date().toISOString().replace(/\D/g, "")}.csv`;
  const table = new Blob([["\ufeffid,label,reason,suggested", ...lines, ""].join("\n")]);
  Object.assign(element("a", ""), { href: URL.createObjectURL(table), download: file }).click();
  store(state.log, file);
}

function showAnswers() {
  answers = new Map(state.log);
  cards.forEach((card, row) => {
    const name = answers.get(row) ?? "";
    if (card.title === name) return;
    card.title = card.lastChild.textContent = name;
    card.classList.toggle("answered", answers.has(row));
  });
  $("progress").value = answers.size;
  const done = answers.size === rows.length && !state.file ? ". Now save them." : "";
  $("count").textContent = `${answers.size} of ${rows.length} answered${done}`;
  $("undo").disabled = $("save").disabled = !answers.size;
  $("saved").hidden = !state.file;
  const commands = task.commands.map((line) => line.replace(task.placeholder, state.file));
  $("commands").replaceChildren(...commands.map((line) => element("code", line)));
}

// Scrolls the item's box, and not the page.
function reveal(item) {
  const box = item.parentNode;
  box.scrollTop = item.offsetTop - (box.clientHeight - item.offsetHeight) / 2;
}

function show(row) {
  cards[current]?.classList.remove("current");
  current = Math.max(0, Math.min(row, rows.length - 1));
  cards[current].classList.add("current");
  reveal(cards[current]);
  $("example").replaceChildren(cards[current].firstChild.cloneNode(true));
  const said = answers.has(current) ? `: ${answers.get(current)}` : "";
  $("place").textContent = `Row ${current + 1}${said}`;
  $("why").textContent = rows[current].why;
  search.value = "";
  offer();
}

// The same name comes first, then those that begin so, then those that hold each word.
function matches(all, typed) {
  const tests = [
    (name) => essence(name) === essence(typed),
    (name) => fold(name).startsWith(fold(typed)),
    (name) => typed.split(" ").every((word) => fold(name).includes(fold(word))),
  ];
  return [...new Set(tests.flatMap((test) => all.filter(({ name }) => test(name))))];
}

// Lists the possible answers. The classes' order never depends on the row.
function offer() {
  const typed = search.value.trim().replace(/\s+/g, " "), row = rows[current];
  const named = [...answers.values()].filter((name) => name !== NONE && name !== SKIP);
  const classes = [...new Set([...task.classes, ...named])];
  const numbered = classes.length <= 10 && !classes.some((name) => /^\d/.test(name));
  const all = [
    ...classes.map((name, n) => ({ name, box: "classes", key: numbered && "1234567890"[n] })),
    { name: NONE, box: "reserved", note: "no class", key: "-" },
    { name: SKIP, box: "reserved", note: "unsure", key: "?" },
  ];
  if (typed) {
    options = matches(all, typed).map((option) => ({ ...option, key: "" }));
    if (!task.closed && !options.some(({ name }) => essence(name) === essence(typed))) {
      options.push({ name: typed, note: "new class", key: "Shift+Enter" });
    }
  } else {
    const suggested = { name: row.suggested, note: `suggested, ${row.confidence}` };
    options = [suggested, { name: row.given, note: "given" }, ...all].filter(({ name }) => name);
  }
  for (const box of ["hints", "reserved", "classes"]) $(box).replaceChildren();
  for (const option of options) {
    option.button = $(option.box ?? "hints").appendChild(element("button", option.name));
    if (option.note) option.button.append(element("small", option.note));
    if (option.key) option.button.append(element("kbd", option.key));
    Object.assign(option.button, { value: option.name, tabIndex: -1 });
    option.button.onclick = () => answer(option.name);
  }
  // Enter alone takes a suggestion, but overrules no one's label.
  mark(typed || (row.suggested && !row.given && !answers.has(current)) ? 0 : -1);
}

function mark(place) {
  options[marked]?.button.classList.remove("marked");
  const button = options[(marked = place)]?.button;
  button?.classList.add("marked");
  if (button) reveal(button);
}

function actionOf({ key, shiftKey, ctrlKey, metaKey, altKey, repeat }) {
  const empty = !search.value, give = (option) => () => option && !repeat && answer(option.name);
  if (ctrlKey || metaKey) return !shiftKey && { s: save, z: empty && undo }[key];
  if (altKey) return null;
  const pressed = key === "Enter" && shiftKey ? "Shift+Enter" : key;
  const keyed = options.find((option) => option.key === pressed);
  if (keyed && (empty || key === "Enter")) return give(keyed);
  return {
    Enter: give(options[marked]),
    ArrowDown: () => mark((marked + 1) % options.length),
    ArrowUp: () => mark(marked > 0 ? marked - 1 : options.length - 1),
    ArrowLeft: empty && (() => show(current - 1)),
    ArrowRight: empty && (() => show(current + 1)),
    Escape: () => show(current),
  }[key];
}

function focusSearch() {
  // On a phone the keyboard would cover the example.
  if (matchMedia("(pointer: fine)").matches) search.focus({ preventScroll: true });
}

search.oninput = offer;
search.onkeydown = (event) => {
  const action = !event.isComposing && actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
};
cards.forEach((card, row) => (card.onclick = () => show(row)));
$("back").onclick = () => show(current - 1);
$("forward").onclick = () => show(current + 1);
$("undo").onclick = undo;
$("save").onclick = save;
$("labelling").onclick = () => getSelection().type === "Range" || focusSearch();
onstorage = (event) => event.key === task.key && load(); // The same page in another tab.
load();
focusSearch();
