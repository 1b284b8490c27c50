// The page: a take or a file goes through the tracker and the model, one at a time.

import { recordTake } from "./camera.js";
import { readFrames } from "./clip.js";
import { Model } from "./model.js";
import { Problem } from "./problem.js";
import { Tracker, drawKeypoints } from "./tracker.js";

const TOP_SIGN_COUNT = 5;

const $ = (selector) => document.querySelector(selector);
const percent = new Intl.NumberFormat("en", { style: "percent" });

let model, tracker;

function showMessage(message, { verdict = "", problem = false } = {}) {
  $("#verdict").textContent = verdict;
  $("#message").textContent = message;
  $("#message").classList.toggle("problem", problem);
}

/** Returns `word`, as a dictionary link if the site was built with `--link`. */
function createWordLink(word) {
  if (!model.link) return word;
  const href = model.link.replaceAll("{sign}", encodeURIComponent(word));
  return Object.assign(document.createElement("a"), { href, textContent: word });
}

function createSignRow({ words, probability }) {
  const [row, name, percentage] = ["li", "bdi", "span"].map((tag) => document.createElement(tag));
  name.append(...words.flatMap((word) => [" / ", createWordLink(word)]).slice(1));
  percentage.textContent = percent.format(probability);
  row.style.setProperty("--share", `${100 * probability}%`);
  row.append(name, " ", percentage);
  return row;
}

/** Returns the keypoints and aspect ratio of `file`, and draws each frame as it is tracked. */
async function trackVideo(file, signal) {
  const frames = [];
  let aspect;
  $("progress").value = 0;
  $("progress").hidden = false;
  tracker.reset();
  for await (const { frame, seconds, progress } of readFrames(file)) {
    frames.push(await tracker.trackFrame(frame, seconds));
    aspect = frame.width / frame.height;
    drawKeypoints($("canvas"), frame, frames.at(-1));
    $("canvas").hidden = false;
    $("progress").value = progress;
    await new Promise((resolve) => setTimeout(resolve)); // lets the page paint, and handle Cancel
    signal.throwIfAborted();
  }
  return { frames, aspect };
}

/** Shows the top signs for `file`. A `Problem` is rethrown with `name` in its message. */
async function classifyVideo(file, name, signal) {
  try {
    showMessage(`${name}: following the hands.`);
    const { frames, aspect } = await trackVideo(file, signal);
    const { usable, sure, signs } = await model.predict(frames, aspect);
    if (!usable) {
      throw new Problem("No signer's hands were seen. Show the head, shoulders and hands.");
    }
    if (sure) showMessage(`${name}: the likeliest signs.`, { verdict: signs[0].words.join(" / ") });
    else showMessage(`${name}: it may be none of these signs.`, { verdict: "Not sure" });
    $("#signs").replaceChildren(...signs.slice(0, TOP_SIGN_COUNT).map(createSignRow));
  } catch (error) {
    throw error instanceof Problem ? new Problem(`${name}: ${error.message}`) : error;
  }
}

function clearResults() {
  $("canvas").hidden = true;
  $("#signs").replaceChildren();
}

function showBusy(busy) {
  $("#record").hidden = $("#choose").hidden = busy;
  $("#cancel").hidden = !busy;
  $("progress").hidden = true;
}

function showError(error, fallbackMessage) {
  if (!(error instanceof Problem)) console.error(error);
  showMessage(error instanceof Problem ? error.message : fallbackMessage, { problem: true });
}

/** Runs `task` for `button`, and shows Cancel instead of the buttons until it ends. */
async function runTask(button, task) {
  const controller = new AbortController();
  $("#cancel").onclick = ({ detail: clicks }) => {
    if (clicks < 2) controller.abort(); // the second click of a double click on Record lands here
  };
  clearResults();
  showBusy(true);
  $("#cancel").focus();
  try {
    await task(controller.signal);
  } catch (error) {
    if (controller.signal.aborted) {
      clearResults();
      showMessage("Cancelled.");
    } else {
      showError(error, "Something went wrong. Reload the page, and try again.");
    }
  }
  showBusy(false);
  button.focus();
}

$("#record").onclick = () =>
  runTask($("#record"), async (signal) => {
    showMessage("Waiting for the camera.");
    const cue = (text) => {
      $("#cue").textContent = text;
      showMessage("After the count, make one sign and lower your hands.");
    };
    await classifyVideo(await recordTake($("video"), cue, signal), "Your recording", signal);
  });

$("#choose").onclick = () => $("#file").click();

$("#file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = ""; // or choosing the same file again would do nothing
  if (file) runTask($("#choose"), (signal) => classifyVideo(file, file.name, signal));
};

try {
  if (!isSecureContext) throw new Problem("This site works only at an https address.");
  if (!window.VideoDecoder) throw new Problem("This browser cannot decode video. Try a newer one.");
  [model, tracker] = await Promise.all([Model.load(), Tracker.load()]);
  $("#labels").textContent = model.labels.join(", ");
  $("#terms").textContent = model.terms.join(" ");
  $("#record").disabled = $("#choose").disabled = false;
  const signCount = model.signs.length === 1 ? "one sign" : `${model.signs.length} signs`;
  showMessage(`Ready. It knows ${signCount}${model.language ? ` of ${model.language}` : ""}.`);
} catch (error) {
  showError(error, "The site did not load whole. Check your connection, and reload the page.");
}
showBusy(false);
