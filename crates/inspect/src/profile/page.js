const ROW_PIXELS = 20;
const NARROWEST_SHARE = 0.001;

const nodes = report.nodes.map((node) => ({ ...node, name: report.names[node.name], total: node.weight, children: [] }));
// A node's parent comes before it.
for (const node of nodes.slice(1).reverse()) {
  nodes[node.parent].total += node.total;
  nodes[node.parent].children.push(node);
}
for (const node of nodes) node.children.sort((a, b) => b.total - a.total);
const root = nodes[0];

const amount = (weight) => `${weight.toLocaleString("en")} ${report.unit} (${((100 * weight) / (root.total || 1)).toFixed(1)}%)`;
const [graph, details, found] = [element("div", { id: "graph" }), element("div", { id: "details" }), element("span", { id: "found" })];
const search = element("input", { type: "search", placeholder: "Search", ariaLabel: "Search the frames" });
const matches = (node) => search.value !== "" && node.name.toLowerCase().includes(search.value.toLowerCase());
let zoomed = root;

function box(node, depth, left, width, isOuter) {
  const className = [node.kind, isOuter ? "outer" : "", matches(node) ? "match" : ""].join(" ");
  // Without namespaces more of a name fits; the details have all of it.
  const label = node.kind === "native" ? node.name : node.name.replace(/\b(\w+\.)+(?=\w)/g, "");
  const made = element("div", { className, onclick: () => draw(node) }, label);
  made.onmouseenter = () => (details.textContent = `${amount(node.total)}, of which ${amount(node.weight)} itself: ${node.name}, ${node.kind}`);
  Object.assign(made.style, { top: `${depth * ROW_PIXELS}px`, left: `${100 * left}%`, width: `${100 * width}%` });
  graph.append(made);
}

function draw(node) {
  zoomed = node;
  graph.replaceChildren();
  const outer = [];
  for (let above = node; above !== root; ) outer.unshift((above = nodes[above.parent]));
  outer.forEach((above, depth) => box(above, depth, 0, 1, true));
  let deepest = 0;
  for (const pending = [[node, outer.length, 0]]; pending.length > 0; ) {
    let [next, depth, left] = pending.pop();
    box(next, depth, left, node.total ? next.total / node.total : 1, false);
    deepest = Math.max(deepest, depth);
    for (const child of next.children.filter((child) => child.total >= NARROWEST_SHARE * node.total)) {
      pending.push([child, depth + 1, left]);
      left += child.total / node.total;
    }
  }
  graph.style.height = `${(deepest + 1) * ROW_PIXELS}px`;
}

search.oninput = () => {
  let weight = 0;
  for (const node of nodes) {
    node.isInMatch = matches(node) || (node !== root && nodes[node.parent].isInMatch);
    if (node.isInMatch) weight += node.weight;
  }
  found.textContent = search.value ? amount(weight) : "";
  draw(zoomed);
};

const kinds = [...new Set(nodes.slice(1).map((node) => node.kind))].sort();
const keys = kinds.map((kind) => element("span", { className: `key ${kind}` }, kind));
const total = element("span", { className: "faint" }, `${root.total.toLocaleString("en")} ${report.unit}`);
document.title = `${report.program} - cilica profile`;
details.textContent = "Callers are above what they call. Point at a frame for its figures, and click to zoom.";
document.body.append(element("header", {}, element("div", {}, element("h1", {}, report.program), total, keys, found, search), details), graph);
draw(root);
