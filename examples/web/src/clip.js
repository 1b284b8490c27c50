// Decodes a video's frames, sampled by timestamp so that every device gets the same frames.
// A video element is not used, because on a busy device it can show a stale frame after a seek.

import { ALL_FORMATS, BlobSource, CanvasSink, Input } from "./mediabunny/mediabunny.js";
import { Problem } from "./problem.js";

const MAX_FPS = 15; // as in slr
const MAX_SECONDS = 15;
const LONGEST_SIDE = 960; // enough for a hand to fill the tracker's 224 pixels

/**
 * Yields the upright frames of `file` to track.
 * @param {Blob} file A video.
 * @yields {{frame: HTMLCanvasElement, seconds: number, progress: number}} The canvas is reused.
 * @throws {Problem} The file is empty, cannot be decoded or is too long for one sign.
 */
export async function* readFrames(file) {
  if (!file.size) throw new Problem("It is empty. Choose another video.");
  const input = new Input({ source: new BlobSource(file), formats: ALL_FORMATS });
  try {
    const track = (await input.canRead()) && (await input.getPrimaryVideoTrack());
    if (!track) throw new Problem("It is not an MP4, MOV or WebM video. Choose one that is.");
    if (!(await track.canDecode())) {
      throw new Problem("This browser cannot decode it. Save it as H.264, or try another browser.");
    }
    const times = await sampleTimestamps(track);
    const [width, height] = [await track.getDisplayWidth(), await track.getDisplayHeight()];
    const scale = Math.min(1, LONGEST_SIDE / Math.max(width, height));
    const sink = new CanvasSink(track, { width: Math.round(width * scale), poolSize: 1 });
    let frameCount = 0;
    for await (const decoded of sink.canvasesAtTimestamps(times)) {
      if (!decoded) throw new Error(`There is no frame at ${times[frameCount]} s.`);
      const seconds = times[frameCount];
      yield { frame: decoded.canvas, seconds, progress: ++frameCount / times.length };
    }
  } catch (error) {
    if (error instanceof Problem) throw error;
    throw new Problem("It is damaged or incomplete. Choose another video.", { cause: error });
  } finally {
    input.dispose();
  }
}

/** Returns timestamps at a constant frame stride, each at the centre of its frame. */
async function sampleTimestamps(track) {
  const start = Math.max(0, await track.getFirstTimestamp()); // what lies before 0 was trimmed off
  const seconds = (await track.computeDuration()) - start;
  if (seconds > MAX_SECONDS) {
    throw new Problem(`It lasts over ${MAX_SECONDS} seconds. Trim it to one sign.`);
  }
  if (!(seconds > 0)) throw new Error("It has no length.");
  const { averagePacketRate: rate } = await track.computePacketStats();
  const step = Math.max(1, Math.ceil(rate / MAX_FPS - 0.05)); // 30.1 counts as 30
  const length = Math.ceil(Math.max(1, Math.round(seconds * rate)) / step);
  return Array.from({ length }, (_, index) => start + (index * step + 0.5) / rate);
}
