// File selection, drag and drop, and uploads.
import { capitalize, getElement } from "./dom.js";
import { RequestError, sendRequest } from "./server.js";

const MAX_UPLOAD_BYTES = 256 * 2 ** 20; // the server's limit; a browser hides an error response that arrives mid-upload
const droppedDirectories = new WeakSet();

/** Call `callback` with the files whenever the user selects or drops any. */
export function onFilesSelected(callback) {
  for (const button of document.querySelectorAll(".choose-files")) button.onclick = () => getElement("files").click();
  getElement("files").onchange = ({ target }) => {
    if (target.files.length) callback([...target.files]);
    target.value = ""; // so that the same file can be chosen again
  };
  // The whole document is the drop target: otherwise a drop outside it would navigate to the file.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop")
        callback([...event.dataTransfer.items].filter(({ kind }) => kind === "file").map(getDroppedFile));
    });
  }
}

function getDroppedFile(item) {
  const file = item.getAsFile();
  if (item.webkitGetAsEntry()?.isDirectory) droppedDirectories.add(file);
  return file;
}

/** POST `file` to `route`. An invalid file throws a RequestError with status 422. */
export async function uploadFile(route, file, query) {
  if (droppedDirectories.has(file))
    throw new RequestError("It is a folder. Open it, and drop the videos that are in it.", 422);
  if (file.size > MAX_UPLOAD_BYTES) throw new RequestError("It is over 256 MB. Cut it to one sign.", 422);
  return sendRequest("POST", route, { ...query, name: file.name }, { body: file }).catch((error) => {
    error.message = capitalize(error.message.replace("Cannot use the clip: ", ""));
    throw error;
  });
}
