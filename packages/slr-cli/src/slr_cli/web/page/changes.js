// Requests that move takes, and the bar that offers to undo the latest one.
import { getElement } from "./dom.js";
import { hideNotice, showNotice, withErrorNotice } from "./notice.js";
import { refreshServerState, sendRequest } from "./server.js";

const DOUBLE_CLICK_MILLISECONDS = 700;
const DOUBLE_CLICK_PIXELS = 10;

let undoableChange = null;
let guardedClick = null;

/** Wrap a click `handler` that shifts the layout, so that a double click does not activate a second control. */
export const guardDoubleClick = (handler) => (event) => {
  if (event.detail) guardedClick = event; // `detail` is 0 for the keyboard
  handler();
};

function suppressSecondClick(event) {
  if (!guardedClick || !event.detail || event.timeStamp - guardedClick.timeStamp > DOUBLE_CLICK_MILLISECONDS) return;
  if (Math.hypot(event.clientX - guardedClick.clientX, event.clientY - guardedClick.clientY) > DOUBLE_CLICK_PIXELS)
    return;
  event.preventDefault();
  event.stopPropagation();
}

/** Send a request that returns a change, and offer to undo it until the next change. */
export async function requestChange(method, route, query, description) {
  undoableChange = (await sendRequest(method, route, query)).change;
  hideNotice();
  getElement("undo-bar").hidden = false;
  getElement("undo-text").textContent = description;
  await refreshServerState();
}

/** Hide the undo bar if its change is one of `changes`. */
export function hideUndoBar(changes) {
  if (changes.includes(undoableChange)) getElement("undo-bar").hidden = true;
}

export const undoChange = withErrorNotice(async (change, description) => {
  await sendRequest("POST", "undo", { change });
  hideUndoBar([change]);
  showNotice(description);
  await refreshServerState();
});

for (const type of ["mousedown", "click"]) addEventListener(type, suppressSecondClick, { capture: true });
getElement("undo").onclick = guardDoubleClick(() => undoChange(undoableChange, "Undone."));
getElement("dismiss-undo").onclick = () => hideUndoBar([undoableChange]);
