// The stored views of a label, each with a button that removes it.

import { sendQuery } from "./connection.js";
import { bindButton, findElement, renderList, setThumbnail } from "./dom.js";
import { sendRequest } from "./requests.js";

const sources = new WeakMap();

/** Fills `list` with the views of `label`, or with those of them in `viewIds`. */
export async function renderViews(list, label, viewIds = null) {
  sources.set(list, [label, viewIds]);
  const { views = [], error = "" } = await sendQuery("views", { label });
  if (!viewIds) list.dataset.empty = error || "No views.";
  const visibleViews = views.filter(({ id }) => viewIds?.includes(id) ?? true);
  renderList(list, "#view-row", visibleViews, ({ id }) => id, (row, { id, thumbnail }) => {
    setThumbnail(findElement("img", row), thumbnail);
    findElement("img", row).alt = `View ${id} of ${label}`;
    bindButton(findElement("button", row), `Remove view ${id} of ${label}`, () =>
      sendRequest("remove_view", { view_id: id }),
    );
  });
}

/** Reloads every list on screen, after a change to the library. */
export function refreshViews() {
  for (const list of document.querySelectorAll(".views:not([hidden])")) {
    if (sources.has(list)) renderViews(list, ...sources.get(list));
  }
}
