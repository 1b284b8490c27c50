// The list of removed takes, with Restore and Empty.
import { guardDoubleClick, hideUndoBar, undoChange } from "./changes.js";
import {
  createElement,
  createParagraph,
  createTextButton,
  formatCount,
  getElement,
  quoteName,
  renderIfChanged,
  setText,
} from "./dom.js";
import { showNotice, withErrorNotice } from "./notice.js";
import { onServerChange, refreshServerState, sendRequest, server } from "./server.js";
import { describeTake } from "./viewer.js";

const formatTakeCount = () => formatCount(server.trash.removals.flatMap(({ takes }) => takes).length, "take");

function showTrash() {
  const { removals } = server.trash;
  getElement("trash").hidden = !removals.length;
  setText(getElement("trash-count"), formatTakeCount());
  renderIfChanged(getElement("removals"), removals, () => removals.map(createRow));
}

function describeTakes(takes) {
  if (takes.length === 1) return describeTake(takes[0].sign, takes[0]);
  return `${formatCount(takes.length, "take")} of ${[...new Set(takes.map(({ sign }) => quoteName(sign)))].join(", ")}`;
}

function createRow({ change, removed_at: removedAt, takes }) {
  const description = describeTakes(takes);
  const time = new Date(removedAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const restore = guardDoubleClick(() => undoChange(change, `Restored ${description}.`));
  return createElement(
    "li",
    {},
    createElement("div", {}, createParagraph("", description), createParagraph("muted", time)),
    createTextButton("Restore", restore, { id: `restore ${change}`, ariaLabel: `Restore ${description}` }),
  );
}

const emptyTrash = withErrorNotice(async () => {
  const changes = server.trash.removals.map(({ change }) => change);
  getElement("confirm-empty").close();
  await sendRequest("DELETE", "trash");
  hideUndoBar(changes);
  showNotice("Emptied the trash.");
  await refreshServerState();
});

getElement("empty-trash").onclick = guardDoubleClick(() => {
  getElement("confirm-empty-text").textContent = `This permanently deletes ${formatTakeCount()}.`;
  getElement("confirm-empty").showModal();
});
getElement("delete-permanently").onclick = guardDoubleClick(emptyTrash);
onServerChange(showTrash);
