// Keypoint tracking with MediaPipe Holistic. Its script defines the globals used here.
/* global Holistic, HAND_CONNECTIONS */

import { Problem } from "./problem.js";

const PARTS = { poseLandmarks: 33, leftHandLandmarks: 21, rightHandLandmarks: 21 };
const LEFT_HAND = PARTS.poseLandmarks;
const RIGHT_HAND = LEFT_HAND + PARTS.leftHandLandmarks;
const ARMS = [[15, 13], [13, 11], [11, 12], [12, 14], [14, 16]]; // from wrist to wrist
const DRAWN_HEIGHT = 600; // pixels, so that lines are sharp over a small video

const OPTIONS = {
  modelComplexity: 1,
  smoothLandmarks: false, // as in slr's own tracker
  useCpuInference: true, // as on an iPhone, so that every device does the same arithmetic
};

export class Tracker {
  #holistic = new Holistic({ locateFile: (name) => `holistic/${name}` });
  #results;

  static async load() {
    if (!document.createElement("canvas").getContext("webgl2")) {
      throw new Problem("This browser has no WebGL, which finding hands needs. Try another.");
    }
    const tracker = new Tracker();
    tracker.#holistic.setOptions(OPTIONS);
    tracker.#holistic.onResults((results) => void (tracker.#results = results));
    await new Promise((resolve, reject) => {
      // When a download fails, Holistic throws outside its promise, which then never settles.
      addEventListener("error", reject, { once: true });
      tracker.#holistic.initialize().then(resolve, reject);
    });
    return tracker;
  }

  /** Clears the tracking state of the previous clip. */
  reset() {
    this.#holistic.reset();
  }

  /** Returns the (75, xyz) keypoints of the next frame, at `seconds`. Missing ones are NaN. */
  async trackFrame(frame, seconds) {
    this.#results = {};
    // Holistic smooths the region that it follows by each frame's time, and its own `send` uses
    // the clock. That calls this one, which takes a time. The package's version is pinned for it.
    await this.#holistic.h.send({ image: frame }, 1000 * seconds);
    return Object.entries(PARTS).flatMap(
      ([part, count]) =>
        this.#results[part]?.map(({ x, y, z }) => [x, y, z]) ?? Array(count).fill([NaN, NaN, NaN]),
    );
  }
}

/** Draws `frame` on `canvas`, with the arms and hands of `points`. */
export function drawKeypoints(canvas, frame, points) {
  canvas.height = DRAWN_HEIGHT;
  canvas.width = Math.round((DRAWN_HEIGHT * frame.width) / frame.height);
  const context = canvas.getContext("2d");
  context.drawImage(frame, 0, 0, canvas.width, canvas.height);
  const toPixels = (joint) => [points[joint][0] * canvas.width, points[joint][1] * canvas.height];
  context.lineWidth = canvas.height / 150;
  context.lineCap = "round";
  for (const [first, bones, colour] of [
    [0, ARMS, "#ffffff"],
    [LEFT_HAND, HAND_CONNECTIONS, "#ffb000"],
    [RIGHT_HAND, HAND_CONNECTIONS, "#35d0ff"],
  ]) {
    context.strokeStyle = colour;
    context.beginPath();
    for (const [from, to] of bones) {
      context.moveTo(...toPixels(first + from)); // a canvas ignores NaN
      context.lineTo(...toPixels(first + to));
    }
    context.stroke();
  }
}
