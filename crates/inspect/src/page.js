"use strict";
const report = JSON.parse(document.getElementById("data").textContent);

// Strings among the children become text nodes, so nothing from the program is ever markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) made.append(child);
  return made;
}
