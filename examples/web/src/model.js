// An exported model. The ONNX file includes preprocessing and open-set rejection.

import { InferenceSession, Tensor, env } from "./onnxruntime/ort.js";

env.wasm.numThreads = 1; // more would need headers that a plain host does not send

/** @typedef {{words: string[], probability: number}} Sign */

export class Model {
  static async load() {
    const [session, metadata] = await Promise.all([
      InferenceSession.create("model.onnx"),
      fetch("model.json").then((response) => response.json()),
    ]);
    return new Model(session, metadata);
  }

  constructor(session, { labels, synonyms, language, terms, link }) {
    this.session = session;
    this.labels = labels;
    this.language = language;
    this.terms = terms;
    this.link = link;
    const grouped = new Set(synonyms.flat());
    // The words for each sign. Most signs have one.
    this.signs = [...synonyms, ...labels.filter((word) => !grouped.has(word)).map((w) => [w])];
  }

  /**
   * Classifies a clip.
   * @param {number[][][]} frames (frames, 75, xyz), with NaN where a point is missing.
   * @param {number} aspect The frames' width over their height.
   * @returns {Promise<{usable: boolean, sure: boolean, signs: Sign[]}>} Whether a signer was
   *   detected, whether the prediction is confident, and every sign by descending probability.
   */
  async predict(frames, aspect) {
    const { probabilities, usable, sure } = await this.session.run({
      keypoints: new Tensor("float32", frames.flat(2), [frames.length, frames[0].length, 3]),
      aspect: new Tensor("float32", [aspect], []),
    });
    const byLabel = new Map(this.labels.map((word, i) => [word, probabilities.data[i]]));
    const signs = this.signs.map((words) => ({
      words: words.toSorted((a, b) => byLabel.get(b) - byLabel.get(a)),
      probability: words.reduce((sum, word) => sum + byLabel.get(word), 0),
    }));
    signs.sort((a, b) => b.probability - a.probability);
    return { usable: Boolean(usable.data[0]), sure: Boolean(sure.data[0]), signs };
  }
}
