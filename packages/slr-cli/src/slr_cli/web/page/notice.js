// The notice bar at the bottom of the page, which shows the result of the latest action.
import { createElement, getElement } from "./dom.js";

/** Show `lines`, a string or an array of strings. */
export function showNotice(lines, { warning = false } = {}) {
  Object.assign(getElement("notice"), { hidden: false, className: warning ? "warning" : "" });
  getElement("notice-text").replaceChildren(...[lines].flat().map((text) => createElement("p", {}, text)));
}

export const showWarning = (lines) => showNotice(lines, { warning: true });
export const hideNotice = () => (getElement("notice").hidden = true);

/** Wrap `asyncFunction` so that a rejection is shown as a warning. */
export const withErrorNotice =
  (asyncFunction) =>
  (...args) =>
    asyncFunction(...args).catch((error) => showWarning(error.message));

getElement("dismiss").onclick = hideNotice;
