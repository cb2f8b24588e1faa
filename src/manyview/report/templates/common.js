// What the page's scripts share. They are joined into one, in the order that page.py lists.
// Users' text reaches the page only as text nodes, through `make`.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const FOLDED_ITEMS = 8;

document.documentElement.classList.add("has-script");

/** Return a new element. `on…` attributes are listeners, and children that are false or missing are left out. */
function make(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "path", "rect", "text"].includes(tag);
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Pictures and sounds by their row's position. */
const media = new Map();
for (const holder of [document, byId("media").content]) {
  for (const element of holder.querySelectorAll(".media")) media.set(Number(element.dataset.at), element);
}
const mediaOf = (position) => media.has(position) && document.importNode(media.get(position), true);

// A long list shows its first few items until it is asked for the rest.
for (const list of document.querySelectorAll(".folded")) {
  const rest = [...list.children].slice(FOLDED_ITEMS);
  if (rest.length < 3) continue;
  const unfold = () => {
    rest.forEach((item) => (item.hidden = false));
    rest[0].querySelector("summary, button")?.focus({ preventScroll: true });
    button.remove();
  };
  const button = make("button", { class: "more", onclick: unfold }, `Show all ${count(list.children.length)}`);
  rest.forEach((item) => (item.hidden = true));
  list.after(button);
}
