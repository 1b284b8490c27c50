// Preview images of takes. An <img> cannot send the token, so each is fetched once it is in view.
import { createElement } from "./dom.js";
import { onServerChange, sendRequest, server } from "./server.js";

/** For each take's key, a promise of an object URL, or of null if the take cannot be drawn. */
const urlPromises = new Map();

function fetchPreviewUrl(key) {
  if (!urlPromises.has(key)) {
    const evictFailedRequest = () => (urlPromises.delete(key), null);
    urlPromises.set(key, sendRequest("GET", `takes/${key}/picture`).then(URL.createObjectURL, evictFailedRequest));
  }
  return urlPromises.get(key);
}

export function createPreview(key) {
  const image = createElement("img", { alt: "" });
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
    observer.disconnect();
    const url = await fetchPreviewUrl(key);
    if (url) image.src = url;
  });
  observer.observe(image);
  return image;
}

onServerChange(() => {
  const keys = new Set(server.takes.signs.flatMap(({ takes }) => takes.map(({ key }) => key)));
  for (const [key, url] of urlPromises) {
    if (keys.has(key)) continue;
    urlPromises.delete(key);
    url.then(URL.revokeObjectURL);
  }
});
