/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string | number | undefined>} Attributes */

/**
 * Strings become text nodes: nothing on this page parses markup.
 * @param {string} tag A name, with classes after dots: `div.row.muted`.
 * @param {Child[]} children
 */
export function html(tag, ...children) {
  const [name = "div", ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  element.append(...present(children));
  return element;
}

/**
 * @param {string} name
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(key, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replaces only the children that differ, so that a message can be selected while the page updates.
 * @param {string} id
 * @param {Child[]} children
 */
export function fill(id, ...children) {
  const parent = byId(id);
  const nodes = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  for (const [index, node] of nodes.entries()) {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  }
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {number} stage
 */
export function inColourOf(element, stage, property = "--fill") {
  element.style.setProperty(property, `var(--stage-${stage % 8})`);
  return element;
}

/**
 * @param {number} whole
 * @param {{ amount: number, kind?: string, title?: string }[]} parts
 */
export function meter(whole, ...parts) {
  const segments = parts.map(({ amount, kind = "", title }) => {
    const segment = html(`i.${kind}`);
    segment.style.width = `${whole > 0 ? Math.min(100, (100 * amount) / whole).toFixed(1) : 0}%`;
    if (title) segment.title = title;
    return segment;
  });
  return html("div.meter", ...segments);
}

/** @param {Child[]} children */
function present(children) {
  return children.filter((child) => child !== false && child !== undefined);
}
