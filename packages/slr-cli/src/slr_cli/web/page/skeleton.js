// The skeleton overlay on the camera's video.
import { video } from "./camera.js";
import { getElement } from "./dom.js";

const canvas = getElement("skeleton");
const context = canvas.getContext("2d");

/** Draw `lines`. Each is [x, y, endX, endY, color], with coordinates as fractions of the frame. */
export function drawSkeleton(lines) {
  const { videoWidth: width, videoHeight: height } = video;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.clearRect(0, 0, width, height);
  context.lineCap = "round";
  for (const [color, segments] of Map.groupBy(lines, (segment) => segment[4])) {
    const path = new Path2D();
    for (const [x, y, endX, endY] of segments) {
      path.moveTo(x * width, y * height);
      path.lineTo(endX * width, endY * height);
    }
    Object.assign(context, { lineWidth: height / 100, strokeStyle: "#000a" }).stroke(path);
    Object.assign(context, { lineWidth: height / 180, strokeStyle: color }).stroke(path);
  }
}
