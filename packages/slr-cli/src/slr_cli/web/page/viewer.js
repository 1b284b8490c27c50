// The modal dialog that shows a take or an image.
import { createElement, createParagraph, getElement, quoteName } from "./dom.js";
import { createPreview } from "./previews.js";
import { sendRequest, server } from "./server.js";

function openViewer(title, content) {
  getElement("viewer-title").textContent = title;
  getElement("viewer-content").replaceChildren(content);
  getElement("viewer").showModal();
  return content;
}

export const showImage = (title, src) =>
  openViewer(title, createElement("img", { src, alt: "The clip, as the model saw it" }));

export const describeTake = (label, { signer, file }) =>
  `${file} of ${quoteName(label)}${signer ? ` by ${quoteName(signer)}` : ""}`;

async function playTake(label, take) {
  const placeholder = openViewer(describeTake(label, take), createParagraph("empty", "Drawing the skeleton…"));
  try {
    const video = await sendRequest("GET", `takes/${take.key}/video`);
    if (!placeholder.isConnected) return;
    const src = URL.createObjectURL(video);
    placeholder.replaceWith(createElement("video", { src, controls: true, autoplay: true, loop: true, muted: true }));
  } catch (error) {
    placeholder.textContent = error.message;
  }
}

/** Create a button that shows the take's preview image and plays the take. */
export function createTakeButton(label, take) {
  const ariaLabel = `Play ${describeTake(label, take)}`;
  return createElement(
    "button",
    { className: "thumbnail", ariaLabel, onclick: () => playTake(label, take) },
    createPreview(take.key),
  );
}

/** Create a take button for `label` if the model is the taught one. Prefer a take that is not flagged. */
export function createExampleButton(modelKey, label) {
  const sign = modelKey === "taught" && server.takes.signs.find((candidate) => candidate.label === label);
  return sign && createTakeButton(label, sign.takes.find((take) => !take.looks_like && !take.problem) ?? sign.takes[0]);
}

getElement("viewer").onclose = () => {
  URL.revokeObjectURL(getElement("viewer-content").firstChild?.src);
  getElement("viewer-content").replaceChildren();
};
