// DOM and formatting helpers. User text is only ever inserted as text nodes.

export const getElement = (id) => document.getElementById(id);
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const capitalize = (text) => text[0].toUpperCase() + text.slice(1);

/** Quote `name` inside Unicode bidi isolates, so that right-to-left text does not reorder the sentence. */
export const quoteName = (name) => `“\u2068${name}\u2069”`;

/** Return `text` in lower case, without Latin accents or invisible characters. */
export const normalizeForSearch = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f\p{Default_Ignorable_Code_Point}]/gu, "")
    .trim()
    .toLowerCase();

/** Create a `tag` element with `properties`. Falsy `children` are skipped. */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const createIsolatedText = (label) => createElement("bdi", {}, label);
export const createParagraph = (className, ...children) => createElement("p", { className }, ...children);
export const createTextButton = (text, onclick, extraProperties) =>
  createElement("button", { className: "text-button", onclick, ...extraProperties }, text);

/** Set `target`'s text only if it differs, so that a screen reader does not announce it again. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

const renderedJson = new WeakMap();

/** Replace `target`'s children if `data` has changed, and restore the focus by element id. */
export function renderIfChanged(target, data, createChildren) {
  const json = JSON.stringify(data);
  if (renderedJson.get(target) === json) return;
  renderedJson.set(target, json);
  const focusedId = target.contains(document.activeElement) && document.activeElement.id;
  target.replaceChildren(...createChildren().filter(Boolean));
  if (focusedId) getElement(focusedId)?.focus({ preventScroll: true });
}
