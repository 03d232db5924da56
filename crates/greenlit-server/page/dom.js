// The one way onto the page. Text only ever becomes a text node or an attribute's value, and never markup.

const SVG = new Set(["svg", "path", "circle", "line", "rect", "text", "title", "g", "polyline"]);
/** The person changes these, so they are set only when the element is made. */
const INITIAL = new Set(["open", "value", "checked", "selected"]);
// eslint-disable-next-line no-control-regex
const STEERING = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** @type {WeakMap<Node, VNode>} */
const drawn = new WeakMap();

/** Spells out terminal escapes, and the characters that reorder what is shown. @param {string} text */
export function visible(text) {
  return text.replace(STEERING, (c) => (c === "\r" ? "\\r" : `\\u{${c.charCodeAt(0).toString(16)}}`));
}

/** A child that is absent keeps its place, so that those after it stay what they were. @param {Child} child @returns {(VNode | string)[]} */
function flat(child) {
  if (Array.isArray(child)) return child.flatMap(flat);
  return [child && typeof child === "object" ? child : child || child === 0 ? visible(String(child)) : ""];
}

/** @param {string} name As in `p.quiet.small`. @param {Props | null} [props] @param {Child[]} children @returns {VNode} */
export function h(name, props, ...children) {
  const [tag, ...classes] = name.split(".");
  return { tag, props: { ...props, class: [...classes, props?.class].filter(Boolean).join(" ") || null }, children: flat(children) };
}

/** @param {Element} element @param {Props} old @param {Props} props @param {boolean} isNew */
function setProps(element, old, props, isNew) {
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (name === "key" || value === old[name] || (INITIAL.has(name) && !isNew)) continue;
    if (name.startsWith("on")) Object.assign(element, { [name]: value ?? null });
    else if (value === false || value == null || (name === "href" && !/^(#|https?:\/\/)/.test(String(value)))) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : visible(String(value)));
  }
}

/** Makes `parent` hold `content`, and keeps the elements that it can, with their focus and what was typed in them. @param {Element} parent @param {Child} content */
export function draw(parent, content) {
  const children = flat(content);
  const wanted = new Set(children.map((child) => (typeof child === "string" ? undefined : child.props.key)));
  /** @type {Map<unknown, ChildNode>} */
  const keyed = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.props.key;
    if (key !== undefined && wanted.has(key)) keyed.set(key, node);
    else if (key !== undefined) node.remove();
  }
  let at = parent.firstChild;
  for (const child of children) {
    const key = typeof child === "string" ? undefined : child.props.key;
    const isFree = key === undefined && at !== null && drawn.get(at)?.props.key === undefined;
    const old = key === undefined ? (isFree ? at : null) : keyed.get(key);
    keyed.delete(key);
    const node = made(child, old);
    if (at !== null && old === at) {
      const next = at.nextSibling;
      if (node !== at) at.replaceWith(node);
      at = next;
    } else {
      parent.insertBefore(node, at);
    }
  }
  while (at) {
    const next = at.nextSibling;
    at.remove();
    at = next;
  }
}

/** @param {VNode | string} child @param {Node | null | undefined} old @returns {Node} */
function made(child, old) {
  if (typeof child === "string") {
    if (!(old instanceof Text)) return document.createTextNode(child);
    if (old.data !== child) old.data = child;
    return old;
  }
  const before = old ? drawn.get(old) : undefined;
  if (old && before === child) return old;
  const isKept = old instanceof Element && before?.tag === child.tag;
  const make = () => (SVG.has(child.tag) ? document.createElementNS("http://www.w3.org/2000/svg", child.tag) : document.createElement(child.tag));
  const element = isKept ? old : make();
  setProps(element, isKept ? before.props : {}, child.props, !isKept);
  draw(element, child.children);
  drawn.set(element, child);
  return element;
}

/** Has the page drawn again from what it holds. */
export const redraw = () => dispatchEvent(new Event("redraw"));
/** Has the page loaded again. */
export const reload = () => dispatchEvent(new Event("reload"));

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
