// Starting and stopping the camera.
import { getElement } from "./dom.js";

const CONSTRAINTS = { video: { facingMode: "user", width: 640, height: 480 } };
const ERROR_MESSAGES = {
  NotAllowedError: "The camera is blocked. Allow it beside the address bar.",
  NotFoundError: "No camera was found. Plug one in.",
};

export const video = getElement("camera");

/** The camera's state. `session` is an AbortController that is aborted when the camera stops. */
export const camera = { session: null, startPromise: null, errorMessage: null, onchange() {} };

/** Start the camera, unless it is already running or starting. */
export async function startCamera() {
  if (camera.session) return;
  camera.startPromise ??= openStream();
  renderCameraState();
  await camera.startPromise;
}

async function openStream() {
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia(CONSTRAINTS);
    await video.play();
    video.srcObject.getVideoTracks()[0].onended = () => stopCamera("The camera was disconnected. Plug it in again.");
    Object.assign(camera, { session: new AbortController(), startPromise: null, errorMessage: null });
    renderCameraState();
  } catch (error) {
    camera.startPromise = null;
    stopCamera(ERROR_MESSAGES[error.name] ?? "The camera did not start. Close other programs that use it.");
    throw new Error(camera.errorMessage);
  }
}

function stopCamera(errorMessage = null) {
  camera.session?.abort();
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  Object.assign(camera, { session: null, errorMessage });
  renderCameraState();
}

function renderCameraState() {
  getElement("camera-view").classList.toggle("on", Boolean(camera.session));
  getElement("camera-switch").textContent = camera.session ? "Stop camera" : "Start camera";
  camera.onchange();
}

getElement("camera-switch").onclick = ({ detail: clickCount }) => {
  if (clickCount > 1) return; // ignore the second click of a double click
  if (camera.session) stopCamera();
  else startCamera().catch(() => {}); // live.js displays `camera.errorMessage`
};
