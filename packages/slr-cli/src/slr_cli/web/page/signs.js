// The list of recorded signs, and removing and renaming them.
import { guardDoubleClick, requestChange } from "./changes.js";
import {
  capitalize,
  createElement,
  createIsolatedText,
  createParagraph,
  createTextButton,
  formatCount,
  getElement,
  normalizeForSearch,
  quoteName,
  renderIfChanged,
} from "./dom.js";
import { withErrorNotice } from "./notice.js";
import { onServerChange, sendRequest, server } from "./server.js";
import { recordTake } from "./takes.js";
import { createTakeButton, describeTake } from "./viewer.js";

const MAX_SIGNS_WITHOUT_FILTER = 8;
const MAX_VISIBLE_SIGNS = 200;

const expandedLabels = new Set();

export const isFlagged = (take) => Boolean(take.looks_like || take.problem || take.warning);

/** Expand the row of `label`, focus it and scroll it into view. */
export function revealSign(label) {
  expandedLabels.add(label);
  getElement("sign-filter").value = server.takes.signs.length > MAX_VISIBLE_SIGNS ? label : "";
  renderSigns();
  getElement(`sign ${label}`).focus();
  getElement(`sign ${label}`).parentElement.scrollIntoView({ block: "nearest" });
}

function renderSigns() {
  const { signs } = server.takes;
  const filter = Object.assign(getElement("sign-filter"), { hidden: signs.length <= MAX_SIGNS_WITHOUT_FILTER });
  const query = filter.hidden ? "" : normalizeForSearch(filter.value);
  const matches = signs.filter(({ label }) => normalizeForSearch(label).includes(query));
  const visibleSigns = matches.slice(0, MAX_VISIBLE_SIGNS);
  renderIfChanged(
    getElement("signs"),
    [visibleSigns, server.status.authorized, signs.length, matches.length, [...expandedLabels]],
    () => [
      ...visibleSigns.map(createSignRow),
      !server.status.authorized &&
        createParagraph("empty", "Your takes are hidden, because this tab does not have the token."),
      server.status.authorized &&
        !signs.length &&
        createParagraph(
          "empty",
          "Teach signs in any sign language. One take is enough to try. Three, and more signers, are better.",
        ),
      signs.length && !matches.length && createParagraph("empty", "No sign has that name."),
      matches.length > MAX_VISIBLE_SIGNS &&
        createParagraph("empty", `And ${matches.length - MAX_VISIBLE_SIGNS} more. Type a name to find one.`),
    ],
  );
  renderDatalist(
    "sign-names",
    signs.map(({ label }) => label),
  );
  renderDatalist("signer-names", getSigners());
}

export const getSigners = () =>
  [...new Set(server.takes.signs.flatMap(({ takes }) => takes.map(({ signer }) => signer)))].filter(Boolean);

function renderDatalist(id, names) {
  renderIfChanged(getElement(id), names, () => names.map((value) => createElement("option", { value })));
}

function createSignRow({ label, takes, score, needs_takes: needsTakes }) {
  const flaggedCount = takes.filter(isFlagged).length;
  const open = expandedLabels.has(label);
  const toggleExpanded = (event) => {
    event.preventDefault();
    expandedLabels[open ? "delete" : "add"](label);
    renderSigns();
  };
  const summary = createElement(
    "summary",
    { id: `sign ${label}`, onclick: toggleExpanded },
    createIsolatedText(label),
    flaggedCount && createElement("span", { className: "tag warning" }, `${flaggedCount} to check`),
    !flaggedCount && needsTakes && createElement("span", { className: "tag" }, "needs more"),
    createElement("span", { className: "muted" }, formatCount(takes.length, "take")),
  );
  if (!open) return createElement("details", {}, summary);
  return createElement(
    "details",
    { open },
    summary,
    createElement("ul", { className: "takes" }, ...takes.map((take) => createTakeTile(label, take))),
    score.tried && createParagraph("muted", `Left out in turn, ${score.right} of ${score.tried} were named rightly.`),
    createElement(
      "div",
      { className: "actions" },
      createTextButton("Record another", () => recordAnotherTake(label), { id: `record ${label}` }),
      createTextButton("Rename", () => openRenameDialog(label), { id: `rename ${label}` }),
      createTextButton(
        "Remove sign",
        guardDoubleClick(() => removeSign(label, takes)),
        { id: `remove ${label}` },
      ),
    ),
  );
}

function createTakeTile(label, take) {
  const ariaLabel = `Remove ${describeTake(label, take)}`;
  const onclick = guardDoubleClick(() => removeTake(label, take));
  return createElement(
    "li",
    { className: isFlagged(take) ? "flagged" : "" },
    Object.assign(createTakeButton(label, take), { id: `play ${take.key}` }),
    createElement("button", { id: `remove ${take.key}`, className: "remove", ariaLabel, onclick }, "✕"),
    createParagraph("", take.signer ? createIsolatedText(take.signer) : "No signer given"),
    take.looks_like && createParagraph("warning", `Looks like ${quoteName(take.looks_like)}`),
    take.problem && createParagraph("warning", capitalize(take.problem)),
    take.warning && createParagraph("warning", capitalize(take.warning)),
  );
}

function recordAnotherTake(label) {
  getElement("sign").value = label;
  recordTake();
}

const requestRemoval = withErrorNotice(async (route, query, description) => {
  await requestChange("DELETE", route, query, description);
  getElement("undo").focus(); // the focused button has been removed
});

const removeTake = (label, take) => requestRemoval(`takes/${take.key}`, {}, `Removed ${describeTake(label, take)}.`);
const removeSign = (sign, takes) =>
  requestRemoval("signs", { sign }, `Removed ${quoteName(sign)} and its ${formatCount(takes.length, "take")}.`);

function openRenameDialog(sign) {
  getElement("new-name").value = sign;
  getElement("rename-problem").textContent = "";
  getElement("rename-form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await renameSign(sign, getElement("new-name").value.trim());
      getElement("rename").close();
    } catch (error) {
      getElement("rename-problem").textContent = error.message;
    }
  };
  getElement("rename").showModal();
  getElement("new-name").select();
}

async function renameSign(sign, to) {
  const { sign: normalizedName } = await sendRequest("GET", "names", { sign: to });
  const isMerge = normalizedName !== sign && server.takes.signs.some(({ label }) => label === normalizedName);
  expandedLabels.add(normalizedName === sign ? to : normalizedName);
  const description = isMerge
    ? `Merged ${quoteName(sign)} into ${quoteName(normalizedName)}.`
    : `Renamed ${quoteName(sign)} to ${quoteName(to)}.`;
  await requestChange("PATCH", "signs", { sign, to }, description);
}

getElement("sign-filter").oninput = renderSigns;
onServerChange(renderSigns);
