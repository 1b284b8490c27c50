// The card with the taught model's leave-one-out scores, and advice for improving them.
import {
  createElement,
  createIsolatedText,
  createParagraph,
  formatCount,
  formatPercent,
  getElement,
  renderIfChanged,
  setText,
} from "./dom.js";
import { withErrorNotice } from "./notice.js";
import { onServerChange, sendRequest, server } from "./server.js";
import { getSigners, isFlagged, revealSign } from "./signs.js";

const MAX_LISTED_LABELS = 8;
const DOWNLOAD_URL_LIFETIME_MILLISECONDS = 60000;

function renderCard() {
  const { signs, new_take: newTake, new_signer: newSigner, reviewed } = server.takes;
  const takeCount = signs.reduce((sum, sign) => sum + sign.takes.length, 0);
  const signerCount = getSigners().length;
  const sizeText = `${formatCount(signs.length, "sign")} from ${formatCount(takeCount, "take")}`;
  const progressSuffix = reviewed ? "" : ` ${server.progressText ?? "Learning"}…`;
  getElement("taught").hidden = !signs.length;
  getElement("taught").ariaBusy = !reviewed;
  getElement("try-taught").hidden = getElement("download").hidden = !server.status.labels.taught;
  setText(
    getElement("taught-state"),
    `${sizeText}${signerCount ? ` by ${formatCount(signerCount, "signer")}` : ""}.${progressSuffix}`,
  );

  renderIfChanged(getElement("scores"), [newTake, newSigner], () => [
    createScore("Leaving out a take", newTake, "Needs two signs, and two takes of one."),
    createScore("Leaving out a signer", newSigner, "Needs two people's takes of the same signs."),
  ]);
  const flaggedLabels = signs.filter((sign) => sign.takes.some(isFlagged)).map(({ label }) => label);
  const labelsNeedingTakes = signs.filter((sign) => sign.needs_takes).map(({ label }) => label);
  renderIfChanged(getElement("advice"), [flaggedLabels, labelsNeedingTakes], () => [
    createAdvice("warning", "Check the takes of ", flaggedLabels),
    createAdvice("", "Record more of ", labelsNeedingTakes),
  ]);
}

function createScore(title, { right: correctCount, tried: totalCount }, requirement) {
  const value = totalCount
    ? [createElement("strong", {}, formatPercent(correctCount / totalCount)), ` ${correctCount} of ${totalCount} right`]
    : [requirement];
  return createElement("div", {}, createElement("dt", {}, title), createElement("dd", {}, ...value));
}

function createAdvice(className, text, labels) {
  const buttons = labels
    .slice(0, MAX_LISTED_LABELS)
    .map((label) => createElement("button", { onclick: () => revealSign(label) }, createIsolatedText(label)));
  const overflowText = labels.length > MAX_LISTED_LABELS && ` and ${labels.length - MAX_LISTED_LABELS} more`;
  return labels.length && createParagraph(className, text, ...buttons, overflowText);
}

async function downloadModel() {
  const href = URL.createObjectURL(await sendRequest("GET", "taught.zip"));
  createElement("a", { href, download: "your-signs.zip" }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MILLISECONDS);
}

getElement("download").onclick = withErrorNotice(downloadModel);
onServerChange(renderCard);
