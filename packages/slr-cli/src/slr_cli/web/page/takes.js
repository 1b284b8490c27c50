// Uploads takes from the camera or from files, and retains recordings whose upload failed.
import { startCamera } from "./camera.js";
import { createElement, createParagraph, createTextButton, formatCount, getElement, quoteName } from "./dom.js";
import { uploadFile } from "./files.js";
import { showNotice, showWarning, withErrorNotice } from "./notice.js";
import { TAKE_SECONDS, recordVideo } from "./recorder.js";
import { refreshServerState, sendRequest } from "./server.js";

const SIGNER_STORAGE_KEY = "slr signer";
const UNPROCESSABLE_CONTENT = 422;

/** Maps each recorded take that is not uploaded yet to its row, or to null during its upload. */
const unsavedTakes = new Map();
let recordingController = null;

/** Return the form's names as the server normalizes them, or as entered if it is unreachable. */
async function validateNames(nextStep) {
  const enteredNames = { signer: getElement("signer").value.trim(), sign: getElement("sign").value.trim() };
  for (const [id, instruction] of [
    ["signer", "Say who is signing"],
    ["sign", "Type the sign's name"],
  ]) {
    if (enteredNames[id]) continue;
    getElement(id).focus();
    throw new Error(`${instruction}, then ${nextStep}.`);
  }
  return sendRequest("GET", "names", enteredNames, { signal: AbortSignal.timeout(5000) }).catch((error) => {
    if (error.status) throw error;
    return enteredNames;
  });
}

const formatNames = ({ sign, signer }) => `${quoteName(sign)} by ${quoteName(signer)}`;

/** Record a take under the form's names or, if one is being recorded, cancel it. */
export const recordTake = withErrorNotice(async () => {
  if (recordingController) return recordingController.abort();
  recordingController = new AbortController();
  getElement("record").textContent = "Cancel";
  let take;
  try {
    const names = await validateNames("record");
    await startCamera();
    showNotice(`Recording ${formatNames(names)}. Start and end with your hands down.`);
    take = { names, file: await recordVideo(recordingController.signal) };
  } finally {
    recordingController = null;
    getElement("record").textContent = "Record a take";
  }
  await saveTake(take);
});

async function saveTake(take) {
  discardTake(take);
  unsavedTakes.set(take, null);
  showNotice("Checking the take…");
  let areNamesValid = false;
  try {
    await sendRequest("GET", "names", take.names);
    areNamesValid = true;
    await uploadFile("takes", take.file, { ...take.names, seconds: TAKE_SECONDS });
    showNotice(`Saved a take of ${formatNames(take.names)}.`);
  } catch (error) {
    if (!areNamesValid || error.status !== UNPROCESSABLE_CONTENT) return retainTake(take, error.message);
    showWarning(`The take of ${formatNames(take.names)} was not saved. ${error.message}`);
  }
  unsavedTakes.delete(take);
  await refreshServerState();
}

function retainTake(take, reason) {
  const downloadLink = {
    className: "button text-button",
    href: URL.createObjectURL(take.file),
    download: take.file.name,
  };
  const row = createElement(
    "li",
    {},
    createParagraph("warning", `Not saved yet: ${formatNames(take.names)}`),
    createTextButton(
      "Try again",
      withErrorNotice(() => saveTake(take)),
    ),
    createElement("a", downloadLink, "Download"),
    createTextButton("Discard", () => discardTake(take)),
  );
  unsavedTakes.set(take, row);
  getElement("unsaved").append(row);
  row.scrollIntoView({ block: "nearest" });
  showWarning(`${reason} The take is kept for as long as this page is open.`);
}

function discardTake(take) {
  const row = unsavedTakes.get(take);
  URL.revokeObjectURL(row?.querySelector("a").href);
  row?.remove();
  unsavedTakes.delete(take);
}

export const retryUnsavedTakes = withErrorNotice(async () => {
  // Iterate over a copy, because `saveTake` reinserts the take.
  for (const take of [...unsavedTakes.keys()]) if (unsavedTakes.get(take)) await saveTake(take);
});

export const addVideos = withErrorNotice(async (files) => {
  const names = await validateNames("add the videos again");
  const [savedNames, errorMessages] = [[], []];
  for (const [index, file] of files.entries()) {
    showNotice(`Checking ${file.name} (${index + 1} of ${files.length})…`);
    await uploadFile("takes", file, names).then(
      () => savedNames.push(file.name),
      (error) => errorMessages.push(`${file.name} was not saved. ${error.message}`),
    );
  }
  const successMessages = savedNames.length
    ? [`Saved ${formatCount(savedNames.length, "take")} of ${formatNames(names)}: ${savedNames.join(", ")}.`]
    : [];
  showNotice([...errorMessages, ...successMessages], { warning: errorMessages.length > 0 });
  if (savedNames.length) await refreshServerState();
});

getElement("signer").value = localStorage.getItem(SIGNER_STORAGE_KEY) ?? "";
getElement("signer").oninput = () => localStorage.setItem(SIGNER_STORAGE_KEY, getElement("signer").value);
getElement("record").onclick = (event) => {
  if (event.detail > 1) event.preventDefault(); // the second click would cancel the first
};
getElement("record-form").onsubmit = (event) => {
  event.preventDefault();
  recordTake();
};
addEventListener("beforeunload", (event) => unsavedTakes.size && event.preventDefault());
