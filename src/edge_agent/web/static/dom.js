// Building elements. Every string becomes a text node, so no name is ever parsed as HTML.

const SVG_TAGS = new Set(["svg", "path"]);

/** `element("p.note.wide", ...children)`. Children may be nested arrays; empty ones are left out. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Sets a length such as `width` to a share of the parent's. */
export function placed(node, property, share) {
  node.style[property] = `${100 * Math.min(1, Math.max(0, share))}%`;
  return node;
}

export const card = (kind, title, aside, ...children) =>
  element(`section.card.${kind}`, element(".heading", element("h2", title), element(".aside", aside)), children);

export const pill = (text, tone = "") => element(`span.pill.${tone}`, text);

export const bar = (share, ...marks) => element(".bar", placed(element(".fill"), "width", share), marks);

export const table = (header, rows) =>
  element(
    "table",
    header && element("tr", header.map((cell) => element("th", cell))),
    rows.map((row) => element("tr", row.map((cell) => element("td", cell)))),
  );
