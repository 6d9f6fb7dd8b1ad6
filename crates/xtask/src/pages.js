// Appended to a page by `pages.rs`: acts as a user would, and leaves a verdict in the document.
const all = (selector, text = "") => [...document.querySelectorAll(selector)].filter((it) => it.textContent.includes(text));

function expect(holds, what) {
  if (!holds) throw new Error(`expected ${what}`);
}

function one(selector, text) {
  return all(selector, text)[0] ?? expect(false, `${selector} with ${text}`);
}

function type(text) {
  const input = one("input");
  input.value = text;
  input.dispatchEvent(new Event("input"));
}

function explainMethods() {
  one("#source .row", "sum += size").click();
  one("#il .selected", "add");
  one("#code .selected", "vpaddd");
  one("#decisions .row", "Circle:Bounds").click();
  one("#source .selected", "shapes[i].Bounds()");
  type("circle");
  expect(all("nav a:not([hidden])").length === 1, "the filter to leave one method");
  type("");
  one("#code .row", "imul").click();
  one("#source .selected", "Width * Height");
  one("#il .selected", "mul");
  one(".path button", "Survey:Measure").click();
  one("#il .selected", "get_Area");
}

function explainMarkup() {
  one("#il .row", "<img src=x");
  one("nav a", "<img src=x");
}

function profileCalls() {
  const frame = () => one("#graph div", "<img src=x");
  frame().click();
  expect(frame().style.width === "100%", "a click to zoom");
  frame().dispatchEvent(new Event("mouseenter"));
  one("#details", "20,000 calls");
  one("#graph div", "all").click();
  type("program:fib");
  one("#found", "35,600 calls");
  one("#graph .match", "Fib");
}

function check(use) {
  try {
    use();
    expect(all("img").length === 0 && document.title !== "ran", "names to stay text");
    document.body.dataset.verdict = "passed";
  } catch (error) {
    document.body.dataset.verdict = error.message;
  }
}
