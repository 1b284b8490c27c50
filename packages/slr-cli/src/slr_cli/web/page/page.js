// Entry point: connects the tabs to the camera, file input and server.
import { createElement, getElement, setText } from "./dom.js";
import { onFilesSelected } from "./files.js";
import { setLiveTab } from "./live.js";
import { lookUpTab } from "./look-up.js";
import { predictFiles } from "./predictions.js";
import "./problems.js";
import { recogniseTab } from "./recognise.js";
import { pollServer, server } from "./server.js";
import { addVideos, retryUnsavedTakes } from "./takes.js";
import "./taught-model.js";
import "./trash.js";

const TABS = { "#recognise": recogniseTab, "#look-up": lookUpTab, "#your-signs": {} };
const CONNECTION_MESSAGES = {
  up: "",
  down: "The server has stopped. Start it again, and this page will carry on.",
  unresponsive: "The server is not answering. If this lasts, stop it and start it again.",
};

const getCurrentHash = () => (location.hash in TABS ? location.hash : "#recognise");
const getCurrentTab = () => TABS[getCurrentHash()];

function showCurrentTab() {
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.hash === getCurrentHash();
    link.ariaCurrent = isCurrent ? "page" : null;
    document.querySelector(`${link.hash}-panel`).hidden = !isCurrent;
  }
  setLiveTab(getCurrentTab());
}

function showAbout() {
  const { folder: takeDirectory, models = {} } = server.status ?? {};
  const terms = Object.values(models)
    .filter((model) => model.terms.length)
    .flatMap((model) => [
      createElement("dt", {}, `Terms of use: ${model.name}`),
      createElement("dd", {}, model.terms.join(" ")),
    ]);
  getElement("take-directory").textContent = takeDirectory ?? "--signs";
  getElement("terms").replaceChildren(...terms);
  getElement("about").showModal();
}

recogniseTab.model.onchange = lookUpTab.model.onchange = showCurrentTab;
addEventListener("hashchange", showCurrentTab);
getElement("show-about").onclick = showAbout;
getElement("try-taught").onclick = () => {
  recogniseTab.model.selectModel("taught");
  location.hash = "#recognise";
};
onFilesSelected((files) => (getCurrentTab().model ? predictFiles(files, getCurrentTab()) : addVideos(files)));
pollServer(() => {
  setText(getElement("connection"), server.errorMessage ?? CONNECTION_MESSAGES[server.connection]);
  if (server.connection === "up") retryUnsavedTakes();
});
showCurrentTab();
