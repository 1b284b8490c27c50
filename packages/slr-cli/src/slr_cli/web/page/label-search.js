// The dialog that searches a model's labels.
import { createElement, createIsolatedText, formatCount, getElement, normalizeForSearch } from "./dom.js";
import { server } from "./server.js";
import { createExampleButton } from "./viewer.js";

const MAX_VISIBLE_LABELS = 120;

export function openLabelSearch(modelKey, modelName) {
  const labels = (server.status.labels[modelKey] ?? []).map((label) => ({ label, text: normalizeForSearch(label) }));
  const renderMatches = () => {
    const query = normalizeForSearch(getElement("label-query").value);
    const matches = labels.filter(({ text }) => text.includes(query));
    matches.sort((first, second) => second.text.startsWith(query) - first.text.startsWith(query));
    const overflowText = matches.length > MAX_VISIBLE_LABELS ? `. These are the first ${MAX_VISIBLE_LABELS}.` : "";
    getElement("label-count").textContent = matches.length
      ? formatCount(matches.length, "sign") + overflowText
      : "It knows no such sign. You can teach it under Your signs.";
    const rows = matches
      .slice(0, MAX_VISIBLE_LABELS)
      .map(({ label }) => createElement("li", {}, createExampleButton(modelKey, label), createIsolatedText(label)));
    getElement("label-list").replaceChildren(...rows);
  };
  getElement("label-search-title").textContent = modelName;
  Object.assign(getElement("label-query"), { value: "", oninput: renderMatches });
  renderMatches();
  getElement("label-search").showModal();
}
