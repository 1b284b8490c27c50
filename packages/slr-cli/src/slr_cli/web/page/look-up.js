// The Look up tab: the most probable labels for a sign.
import { createElement, createIsolatedText, createParagraph, formatPercent, getElement } from "./dom.js";
import { ModelSelector } from "./model-selector.js";
import { createMessages, createPreviewButton, formatLabel, spotToPrediction } from "./predictions.js";
import { createExampleButton } from "./viewer.js";

export const lookUpTab = {
  model: new ModelSelector(getElement("look-up-panel"), "dictionary", "slr look-up-room model"),

  showSpot(spot) {
    showCards([createCard({ ...spotToPrediction(spot), model: this.model.modelKey })]);
  },

  addPendingRows(pendingPredictions) {
    const cards = pendingPredictions.map(createCard);
    showCards(cards);
    return cards.map((card) => (prediction) => card.replaceWith(createCard(prediction)));
  },
};

function showCards(cards) {
  getElement("look-up-results").replaceChildren(...cards);
  getElement("look-up-results").scrollTop = 0;
}

function createCard(prediction) {
  const { file, signs, unsure, model } = prediction;
  return createElement(
    "article",
    { className: unsure ? "unsure" : "" },
    file &&
      createElement(
        "div",
        { className: "heading" },
        createElement("h3", {}, createIsolatedText(file)),
        createPreviewButton(prediction),
      ),
    unsure && createParagraph("warning", "Unsure: it may be none of these."),
    ...createMessages(prediction),
    signs && createElement("ol", { className: "ranking" }, ...signs.map((sign) => createRow(sign, model))),
  );
}

function createRow(sign, model) {
  const { label, probability } = sign;
  const fill = createElement("span", {});
  fill.style.width = formatPercent(probability);
  return createElement(
    "li",
    {},
    createExampleButton(model, label),
    createIsolatedText(formatLabel(sign)),
    createElement("span", { className: "bar" }, fill),
    createElement("span", { className: "probability" }, formatPercent(probability)),
  );
}

showCards([createParagraph("empty", "Saw a sign that you do not know? Copy it to the camera, or drop a video of it.")]);
