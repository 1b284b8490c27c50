// Records one take. It is tracked afterwards, so a slow device drops no frames.

import { Problem } from "./problem.js";

const COUNTDOWN_SECONDS = 3;
const TAKE_SECONDS = 4;
const CAMERA_CONSTRAINTS = { facingMode: "user", width: 640, height: 480 };

const ERROR_MESSAGES = {
  NotAllowedError: "The camera was refused. Allow it in this site's settings, or choose a video.",
  NotFoundError: "No camera was found. Connect one, or choose a video.",
  NotReadableError: "The camera would not start. Close other apps that use it, and try again.",
};

/**
 * Counts down and records a take. The camera is released afterwards.
 * @param {HTMLVideoElement} video Shows a mirrored preview.
 * @param {(showCue: string) => void} showCue Receives the countdown text.
 * @param {AbortSignal} signal Cancels the recording.
 * @returns {Promise<Blob>} The take, which is not mirrored.
 * @throws {Problem} The camera cannot be used, or stopped early.
 */
export async function recordTake(video, showCue, signal) {
  const cancelled = new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
  const opening = openCamera();
  // The visitor may cancel while the browser asks for the camera, and allow it afterwards.
  cancelled.catch(() => opening.then((lateStream) => lateStream.getTracks()[0].stop(), () => {}));
  const stream = await Promise.race([opening, cancelled]);
  const [track] = stream.getVideoTracks();

  async function waitOneSecond() {
    await Promise.race([new Promise((resolve) => setTimeout(resolve, 1000)), cancelled]);
    if (track.readyState === "ended" || track.muted) {
      throw new Problem("The camera stopped before the end of the recording. Try again.");
    }
  }

  try {
    video.srcObject = stream;
    video.hidden = false;
    await video.play();
    for (let remaining = COUNTDOWN_SECONDS; remaining > 0; remaining--) {
      showCue(String(remaining));
      await waitOneSecond();
    }
    const recorder = new MediaRecorder(stream);
    const take = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
    recorder.start();
    showCue("Sign now");
    for (let remaining = TAKE_SECONDS; remaining > 0; remaining--) await waitOneSecond();
    recorder.stop();
    return await take;
  } finally {
    track.stop();
    video.srcObject = null;
    video.hidden = true;
    showCue("");
  }
}

async function openCamera() {
  try {
    return await navigator.mediaDevices.getUserMedia({ video: CAMERA_CONSTRAINTS });
  } catch (error) {
    const message = ERROR_MESSAGES[error.name] ?? ERROR_MESSAGES.NotReadableError;
    throw new Problem(message, { cause: error });
  }
}
