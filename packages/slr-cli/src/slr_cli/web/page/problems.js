// Lists the take directory's unused files, and the reason if the directory is read-only.
import { createElement, createIsolatedText, createParagraph, getElement, renderIfChanged } from "./dom.js";
import { onServerChange, server } from "./server.js";

const MAX_LISTED_FILES = 200;

function createProblem({ message, files }) {
  if (!files.length) return createParagraph("", message);
  const rows = files.slice(0, MAX_LISTED_FILES).map((file) => createElement("li", {}, createIsolatedText(file)));
  const overflow =
    files.length > MAX_LISTED_FILES && createElement("li", {}, `And ${files.length - MAX_LISTED_FILES} more.`);
  return createElement(
    "details",
    {},
    createElement("summary", {}, message),
    createElement("ul", {}, ...rows, overflow),
  );
}

onServerChange(() => {
  const { problems, read_only_reason: reason } = server.takes;
  renderIfChanged(getElement("problems"), [problems, reason], () => [
    reason && createParagraph("", reason),
    ...problems.map(createProblem),
  ]);
});
