// Builds elements. Strings become text nodes or attributes, and never markup.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string | number | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function html(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children.flat());
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children.flat());
}

/**
 * Returns an element of index.html.
 * @template {HTMLElement} E
 * @param {string} id
 * @param {new () => E} type
 */
export function control(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/** @param {string} id */
export const part = (id) => control(id, HTMLElement);

/**
 * @param {string} id
 * @param {...(Child | Child[])} children
 */
export function fill(id, ...children) {
  const element = part(id);
  element.replaceChildren();
  build(element, {}, children.flat());
}

/** @param {string} text */
export const empty = (text) => html("p", { class: "empty" }, text);

/**
 * Returns a host's name, which opens its details. A negative host is none of the cluster's.
 * @param {number} host
 * @param {string} label
 */
export function hostLink(host, label) {
  return host < 0 ? label : html("button", { type: "button", class: "link", "data-host": host }, label);
}

/**
 * Puts the first items in a container, and a button that adds more, so that a long list costs nothing unread.
 * @template T
 * @param {HTMLElement} container
 * @param {T[]} items
 * @param {number} first
 * @param {(item: T) => HTMLElement} render
 * @returns {Child} the button, for the caller to place
 */
export function paged(container, items, first, render) {
  const step = 100;
  const button = html("button", { type: "button", class: "link more" });
  let shown = 0;
  const add = (/** @type {number} */ count) => {
    container.append(...items.slice(shown, shown + count).map(render));
    shown += count;
    const left = items.length - shown;
    button.hidden = left <= 0;
    button.textContent = left > step ? `Show ${step} more of ${left}` : `Show ${left} more`;
  };
  add(first);
  button.onclick = () => add(step);
  return button;
}
