const hex = (number) => number.toString(16).padStart(4, "0");
const ilName = (offset) => `IL_${hex(offset)}`;
const lineOf = (body, offset) => report.bodies[body].instructions.findLast((it) => it.offset <= offset)?.line ?? null;
const faint = (text) => element("span", { className: "faint" }, text);
const note = (text) => element("p", { className: "faint" }, text);

// `marks` are the places that the row belongs to, innermost first, each as { body, offset, line }.
function row(marks, ...cells) {
  const made = element("div", { className: "row", marks }, ...cells);
  if (marks.length > 0) {
    made.tabIndex = 0;
    made.onclick = () => select(marks, made);
    made.onkeydown = (event) => event.key === "Enter" && select(marks, made);
  }
  return made;
}

const mark = (body, offset) => ({ body, offset, line: lineOf(body, offset) });

function marksOf(version, index) {
  const marks = [];
  for (let place = version.places[index]; place; place = version.places[place.caller]) marks.push(mark(place.body, place.offset));
  return marks;
}

const [story, decisions, source, il, code] = ["story", "decisions", "source", "il", "code"].map((id) => element("section", { id }));
const [header, path] = [element("header"), element("div", { className: "path" })];
let shownBody = null;

function fill(section, ...children) {
  section.replaceChildren();
  for (const child of children.flat()) section.append(child);
  section.scrollTop = 0;
}

function showBody(index) {
  if (index === shownBody) return;
  shownBody = index;
  const body = report.bodies[index];
  const indent = Math.min(...body.source.filter(([, text]) => text.trim()).map(([, text]) => text.search(/\S/)));
  const lines = body.source.map(([line, text]) => row([{ body: index, offset: null, line }], faint(line), text.slice(indent)));
  const absent = body.file ? "The source file was not found." : "There is no PDB, or it has no lines for this method.";
  fill(source, element("h2", {}, body.file?.split(/[\\/]/).pop() ?? "Source"), lines.length ? lines : note(absent));
  const instructions = body.instructions.map((it) => row([{ body: index, ...it }], faint(ilName(it.offset)), it.text));
  fill(il, element("h2", {}, `IL of ${body.name}`), instructions.length ? instructions : note("It was made at run time."));
}

// Shows the place at this depth of the marks, and highlights in every pane what belongs to it or to its line.
function select(marks, clicked, depth = 0) {
  const chosen = marks[depth];
  showBody(chosen.body);
  const steps = marks.map((it, at) => {
    const label = `${report.bodies[it.body].name} ${it.offset === null ? `line ${it.line}` : ilName(it.offset)}`;
    return element("button", { className: at === depth ? "current" : "", onclick: () => select(marks, clicked, at) }, label);
  });
  fill(path, steps.reverse().flatMap((step, at) => (at > 0 ? [faint("inlines"), step] : [step])));
  const sameLine = (it) => it.body === chosen.body && it.line !== null && it.line === chosen.line;
  const same = (it) => (chosen.offset === null || it.offset === null ? sameLine(it) : it.body === chosen.body && it.offset === chosen.offset);
  for (const section of [story, decisions, source, il, code]) {
    for (const it of section.querySelectorAll(".row")) {
      it.classList.toggle("selected", it.marks.slice(0, 1).some(same));
      it.classList.toggle("related", it.marks.some((other) => same(other) || sameLine(other)));
    }
    const first = section.querySelector(".selected") ?? section.querySelector(".related");
    if (first && !section.contains(clicked)) section.scrollTop = first.offsetTop - section.clientHeight / 3;
  }
}

function showStory(life) {
  const titled = (title, rows) => (rows.length ? [element("h2", {}, title), ...rows] : []);
  const happening = (it) => row([], faint(`${it.milliseconds.toFixed(1)} ms`), it.text + (it.times > 1 ? ` (${it.times} times)` : ""));
  fill(
    story,
    titled("History", life.history.map(happening)),
    titled("Profile", life.profile.map(([offset, text]) => row([mark(life.body, offset)], faint(ilName(offset)), text))),
    titled("In other methods", life.callers.map((text) => row([], text))),
  );
}

function showVersion(version) {
  const remarks = (version?.remarks ?? []).map((it) => {
    const tone = it.is_gain === null ? "guess" : it.is_gain ? "gain" : "loss";
    const position = faint("\u2502 ".repeat(it.depth) + ilName(version.places[it.place].offset));
    return row(marksOf(version, it.place), position, element("span", { className: `verdict ${tone}` }, it.verdict), it.text);
  });
  fill(decisions, element("h2", {}, "Decisions"), remarks.length ? remarks : note("This code needed none."));
  const lines = (version?.code ?? []).map((it) => row(marksOf(version, it.place), faint(hex(it.offset)), it.text));
  fill(code, element("h2", {}, "Machine code"), lines.length ? lines : note("It has no code of its own."));
}

// The address is #METHOD or #METHOD.VERSION, by their numbers.
function show() {
  const [number, wanted] = location.hash.slice(1).split(".").map(Number);
  const index = report.methods[number] ? number : 0;
  const life = report.methods[index];
  const version = life.versions[wanted] ?? life.versions.at(-1);
  links.forEach((link, at) => link.classList.toggle("current", at === index));
  const tab = (it, at) =>
    element("button", { className: it === version ? "current" : "", onclick: () => (location.hash = `${index}.${at}`) }, it.title);
  fill(header, element("h1", {}, life.name), life.versions.map(tab));
  document.title = `${life.name} - cilica explain`;
  showStory(life);
  showVersion(version);
  shownBody = null;
  showBody(life.body);
  fill(path, faint("Choose a line anywhere to see what belongs to it."));
}

const links = report.methods.map((life, index) => element("a", { href: `#${index}` }, life.name));
const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the methods" });
filter.oninput = () => links.forEach((link) => (link.hidden = !link.textContent.toLowerCase().includes(filter.value.toLowerCase())));
const panes = (name, ...sections) => element("div", { className: `panes ${name}` }, sections);
if (report.methods.length === 0) {
  document.body.append(note("No method matched."));
} else {
  const main = element("main", {}, header, panes("story", story, decisions), path, panes("listings", source, il, code));
  document.body.append(element("nav", {}, filter, links), main);
  window.onhashchange = show;
  show();
}
