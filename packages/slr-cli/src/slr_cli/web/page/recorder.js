// Recording one take, after a countdown.
import { camera, video } from "./camera.js";
import { getElement, setText, sleep } from "./dom.js";

export const TAKE_SECONDS = 3.5;
const COUNTDOWN_SECONDS = 3;
const PADDING_SECONDS = 0.2; // the encoder drops frames at the start and end
// Chromium's default codec, VP8, encodes several times slower, and drops frames under load.
const PREFERRED_MIME_TYPE = "video/webm;codecs=vp9";

export const isRecording = () => !getElement("recording").hidden;

/** Record a take and return it as a File. Throws if the camera stops or `cancelSignal` aborts first. */
export async function recordVideo(cancelSignal) {
  const { signal: cameraSignal } = camera.session;
  const runTimer = async (seconds, onTick) => {
    for (const startTime = performance.now(); performance.now() - startTime < 1000 * seconds;) {
      onTick((performance.now() - startTime) / 1000);
      await sleep(50);
      if (cancelSignal.aborted) throw new Error("The take was cancelled, so nothing was saved.");
      if (cameraSignal.aborted) throw new Error("The camera was stopped, so nothing was saved. Record the take again.");
    }
  };
  const [countdown, progressBar] = [getElement("countdown"), getElement("recording")];
  const recorder = new MediaRecorder(
    video.srcObject,
    MediaRecorder.isTypeSupported(PREFERRED_MIME_TYPE) ? { mimeType: PREFERRED_MIME_TYPE } : {},
  );
  const { promise: blobPromise, resolve } = Promise.withResolvers();
  recorder.ondataavailable = ({ data }) => resolve(data);
  try {
    await runTimer(COUNTDOWN_SECONDS, (elapsed) => setText(countdown, `${Math.ceil(COUNTDOWN_SECONDS - elapsed)}`));
    recorder.start();
    Object.assign(countdown, { textContent: "Sign now", className: "recording" });
    Object.assign(progressBar, { hidden: false, max: TAKE_SECONDS });
    await runTimer(TAKE_SECONDS + PADDING_SECONDS, (elapsed) => (progressBar.value = elapsed));
  } finally {
    recorder.stop();
    Object.assign(countdown, { textContent: "", className: "" });
    progressBar.hidden = true;
  }
  const blob = await blobPromise;
  if (!blob.size) throw new Error("The computer was too busy to record. Close other programs, and record it again.");
  return new File([blob], blob.type.includes("mp4") ? "take.mp4" : "take.webm");
}
