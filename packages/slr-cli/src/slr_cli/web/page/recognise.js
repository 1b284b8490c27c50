// The Recognise tab: the latest prediction and the history.
import { createElement, createIsolatedText, createParagraph, formatPercent, getElement } from "./dom.js";
import { ModelSelector } from "./model-selector.js";
import { createMessages, createPreviewButton, formatLabel, spotToPrediction } from "./predictions.js";

const MAX_HISTORY_LENGTH = 200;
const LONG_LABEL_LENGTH = 24;

const history = getElement("history");

export const recogniseTab = {
  model: new ModelSelector(getElement("recognise-panel"), "served", "slr recognise-room model"),

  showSpot(spot) {
    const prediction = spotToPrediction(spot);
    showLatestPrediction(prediction);
    history.prepend(createRow(prediction));
    history.children[MAX_HISTORY_LENGTH]?.remove();
  },

  addPendingRows(pendingPredictions) {
    const rows = pendingPredictions.map(createRow);
    history.prepend(...rows);
    history.scrollTop = 0;
    showLatestPrediction(pendingPredictions[0]);
    return rows.map((row) => (prediction) => {
      row.replaceWith(createRow(prediction));
      showLatestPrediction(prediction);
    });
  },
};

function showLatestPrediction(prediction) {
  const { file, signs, unsure, error } = prediction;
  getElement("prediction").className = unsure || error ? "warning" : "";
  const children = [
    file && createParagraph("muted", createIsolatedText(file)),
    ...(signs ? createSummary(prediction) : []),
    ...createMessages(prediction),
  ];
  getElement("prediction").replaceChildren(...children.filter(Boolean));
}

function createSummary({ signs: [topSign, ...otherSigns], unsure }) {
  const createScoredLabel = (sign) => [createIsolatedText(formatLabel(sign)), ` ${formatPercent(sign.probability)}`];
  if (unsure)
    return [
      createElement("strong", {}, "Unsure"),
      createParagraph("", "The nearest is ", ...createScoredLabel(topSign)),
    ];
  const alternatives = otherSigns.slice(0, 2).filter(({ probability }) => probability >= 0.01);
  return [
    createElement(
      "strong",
      { className: formatLabel(topSign).length > LONG_LABEL_LENGTH ? "long" : "" },
      createIsolatedText(formatLabel(topSign)),
    ),
    createParagraph(
      "muted",
      formatPercent(topSign.probability),
      ...alternatives.flatMap((sign) => [" · or ", ...createScoredLabel(sign)]),
    ),
  ];
}

function createRow(prediction) {
  const { file, signs: [topSign] = [], unsure } = prediction;
  return createElement(
    "li",
    { className: unsure ? "unsure" : "" },
    createIsolatedText(topSign ? formatLabel(topSign) : file),
    unsure && createElement("span", { className: "tag warning" }, "unsure"),
    topSign && createElement("span", { className: "probability" }, formatPercent(topSign.probability)),
    topSign && file && createParagraph("muted", createIsolatedText(file), createPreviewButton(prediction)),
    ...createMessages(prediction),
  );
}

function clearHistory() {
  history.replaceChildren();
  getElement("prediction").className = "";
  getElement("prediction").replaceChildren(
    createParagraph("muted", "Sign to the camera, or drop videos of one sign each."),
  );
}

getElement("clear-history").onclick = clearHistory;
clearHistory();
