// Copies the page, its libraries and an exported model into dist/.

import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";

// The files that the page needs from node_modules, and where in dist/ each goes.
// Some hosts do not serve .mjs as JavaScript, so such files become .js.
const LIBRARY_FILES = {
  "mediabunny/dist/bundles/mediabunny.min.mjs": "mediabunny/mediabunny.js",
  "onnxruntime-web/dist/ort.wasm.bundle.min.mjs": "onnxruntime/ort.js",
  "onnxruntime-web/dist/ort-wasm-simd-threaded.wasm": "onnxruntime/ort-wasm-simd-threaded.wasm",
  ...Object.fromEntries(
    [
      "holistic.js",
      "holistic.binarypb",
      "holistic_solution_packed_assets.data",
      "holistic_solution_packed_assets_loader.js",
      "holistic_solution_simd_wasm_bin.js",
      "holistic_solution_simd_wasm_bin.wasm",
      "pose_landmark_full.tflite",
    ].map((name) => [`@mediapipe/holistic/${name}`, `holistic/${name}`]),
  ),
};

const resolvePath = (path) => new URL(path, import.meta.url);
const copyToDist = (from, to) => cpSync(from, resolvePath(`dist/${to}`), { recursive: true });

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}

/** Exits with an error unless the page can run `model`. */
async function validateModel(model, metadataPath) {
  for (const path of [model, metadataPath]) {
    if (!existsSync(path)) exitWithError(`${path} does not exist. \`slr export\` writes it.`);
  }
  const { InferenceSession, env } = await import("onnxruntime-web");
  env.wasm.numThreads = 1;
  const session = await InferenceSession.create(readFileSync(model)).catch((error) =>
    exitWithError(`${model} cannot be run. Export it again. ${error.message}`),
  );
  if ([...session.inputNames].sort().join() !== "aspect,keypoints") {
    const inputs = session.inputNames.join(", ");
    exitWithError(`${model} takes ${inputs}. The site runs pose models only.`);
  }
  if (!session.outputNames.includes("sure")) {
    exitWithError(`${model} comes from an older slr, and has no "sure" output. Export it again.`);
  }
}

const { positionals, values } = parseArgs({ options: { link: { type: "string" } }, strict: false });
const [model, ...extraArguments] = positionals;
const { link, ...unknown } = values;
if (!model?.endsWith(".onnx") || extraArguments.length || Object.keys(unknown).length) {
  exitWithError("Usage: node build.js MODEL.onnx [--link 'https://example.org/signs/{sign}']");
}
if (link !== undefined && !String(link).includes("{sign}")) {
  exitWithError("--link needs an address with {sign} where the sign's name goes.");
}
if (!existsSync(resolvePath("node_modules"))) {
  exitWithError("The libraries are not installed. Run: npm ci");
}
const metadataPath = model.replace(/\.onnx$/, ".json");
await validateModel(model, metadataPath);

copyToDist(resolvePath("src"), "");
copyToDist(resolvePath("LICENSE"), "LICENSE.txt");
copyToDist(model, "model.onnx");
const metadata = JSON.parse(readFileSync(metadataPath));
writeFileSync(resolvePath("dist/model.json"), JSON.stringify({ ...metadata, link }));
for (const [from, to] of Object.entries(LIBRARY_FILES)) {
  copyToDist(resolvePath(`node_modules/${from}`), to);
}
console.log("The site is in dist/.");
for (const terms of metadata.terms) {
  console.log(`Its model carries these terms. ${terms}`);
}
