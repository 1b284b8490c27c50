// A tab's model selector. The selection persists in localStorage.
import { createElement, formatCount, renderIfChanged, setText } from "./dom.js";
import { openLabelSearch } from "./label-search.js";
import { onServerChange, server } from "./server.js";

export class ModelSelector {
  onchange() {}

  /** Bind the `.model` controls in `panel`. `defaultKey` applies until the user selects a model. */
  constructor(panel, defaultKey, storageKey) {
    Object.assign(this, { panel, defaultKey, storageKey });
    this.select = panel.querySelector("select");
    this.select.onchange = () => this.selectModel(this.select.value);
    panel.querySelector(".search").onclick = () => server.status && openLabelSearch(this.modelKey, this.name);
    onServerChange(() => this.render());
  }

  /** The display name of each selectable model. Includes the taught model while it is being fitted. */
  get namesByKey() {
    const { models = {}, takes = {} } = server.status ?? {};
    const names = Object.fromEntries(Object.entries(models).map(([modelKey, { name }]) => [modelKey, name]));
    return Object.keys(takes).length ? { ...names, taught: "Your signs" } : names;
  }

  get modelKey() {
    const namesByKey = this.namesByKey;
    return (
      [localStorage.getItem(this.storageKey), this.defaultKey].find((modelKey) => modelKey in namesByKey) ?? "served"
    );
  }

  get name() {
    return this.namesByKey[this.modelKey];
  }

  selectModel(modelKey) {
    localStorage.setItem(this.storageKey, modelKey);
    this.render();
    this.onchange();
  }

  render() {
    const { namesByKey, modelKey } = this;
    const createOptions = () =>
      Object.entries(namesByKey).map(([value, name]) => createElement("option", { value }, name));
    renderIfChanged(this.select, namesByKey, createOptions);
    this.select.value = modelKey;
    setText(this.panel.querySelector(".language"), describeModel(modelKey));
  }
}

function describeModel(modelKey) {
  const { labels, models } = server.status;
  if (!labels[modelKey]) return server.takes.reviewed ? "None of your takes can be used." : "Being taught…";
  const signCount = formatCount(labels[modelKey].length, "sign");
  if (models[modelKey].language) return `${signCount} of ${models[modelKey].language}`;
  return modelKey === "taught"
    ? `${signCount}, in the language of your takes`
    : `${signCount}; their language is not stated`;
}
