// Predictions for files and for the camera, in one shape: {file, signs, unsure, caution, picture}.
// A file without a prediction has `isPending` or `error` instead.
import { capitalize, createParagraph, createTextButton } from "./dom.js";
import { uploadFile } from "./files.js";
import { showImage } from "./viewer.js";

const TOP_K = 10;

export const spotToPrediction = (spot) => ({
  signs: spot.alternatives.length ? spot.alternatives : [spot],
  unsure: spot.unsure,
});

/** Join a sign's label and its synonyms. */
export const formatLabel = ({ label, synonyms = [] }) => [label, ...synonyms].join(" / ");

/** Classify `files` sequentially. `tab.addPendingRows` returns one callback per file, which displays its prediction. */
export async function predictFiles(files, tab) {
  const model = tab.model.modelKey;
  const rowUpdaters = tab.addPendingRows(files.map(({ name }) => ({ file: name, isPending: true })));
  for (const [index, file] of files.entries()) {
    const prediction = await uploadFile("predict", file, { model, top: TOP_K, picture: true }).catch((error) => ({
      error: error.message,
    }));
    rowUpdaters[index]({ ...prediction, file: file.name, model });
  }
}

/** Create the paragraphs for a prediction's pending state, error and warning. */
export const createMessages = ({ isPending, error, caution }) => [
  isPending && createParagraph("muted", "Reading…"),
  error && createParagraph("warning", error),
  caution && createParagraph("warning", capitalize(caution)),
];

export const createPreviewButton = ({ file, picture }) =>
  picture &&
  createTextButton("View", () => showImage(file, picture), { ariaLabel: `View what the model saw in ${file}` });
