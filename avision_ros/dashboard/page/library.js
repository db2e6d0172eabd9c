// The taught labels, with their views, and the history of changes.

import { isConnected } from "./connection.js";
import { bindButton, findElement, renderList, setText } from "./dom.js";
import { listRunningRequests, sendRequest, stopRequest } from "./requests.js";
import { scene } from "./scene.js";
import { refreshViews, renderViews } from "./views.js";

let labels = [];
let lastChangeId = null;

/** `library` has `labels` and the `last_change` that undo reverts; null if no node offers one. */
export function renderLibrary(library) {
  labels = library?.labels ?? [];
  findElement("#labels").dataset.empty = library
    ? "Nothing is taught yet. Point at an object and name it."
    : "No node with a store of objects is running.";
  findElement("#known").replaceChildren(...labels.map((label) => new Option("", label)));
  lastChangeId = library?.last_change?.id ?? null;
  const lastChange = library?.last_change?.description ?? "";
  findElement("#undo").disabled = !lastChange;
  findElement("#purge").disabled = !lastChange;
  setText(findElement("#last-change"), lastChange);
  findElement("#last-change").title = lastChange;
  renderLabels();
  refreshViews();
}

export function renderLabels() {
  renderList(findElement("#labels"), "#label-row", labels, (label) => label, (row, label) => {
    const [toggle, views] = [findElement(".toggle", row), findElement(".views", row)];
    setText(toggle, label);
    toggle.title = label;
    bindButton(toggle, `Views of ${label}`, () => {
      views.hidden = !views.hidden;
      toggle.setAttribute("aria-expanded", !views.hidden);
      if (!views.hidden) renderViews(views, label);
    });
    renderFindButton(findElement(".find", row), label);
    bindButton(findElement(".rename", row), `Rename ${label}`, () => editLabel(row, label));
    bindButton(findElement(".forget", row), `Forget ${label}`, () => sendRequest("forget", { label }));
  });
}

function renderFindButton(button, label) {
  const search = listRunningRequests().find((r) => r.action === "find" && r.label === label);
  button.hidden = !scene;
  button.classList.toggle("stop", Boolean(search));
  setText(button, search ? "Stop" : "Find");
  if (search) bindButton(button, `Stop finding ${label}`, () => stopRequest(search.id));
  else bindButton(button, `Find ${label}`, () => sendRequest("find", { label }));
}

/** The form stays open, with its text, until the change succeeds or is cancelled. */
function editLabel(row, label) {
  const [form, input] = [findElement("form", row), findElement("input", row)];
  const closeForm = () => {
    form.hidden = true;
    findElement(".rename", row).focus();
  };
  form.hidden = false;
  input.value = label;
  input.setAttribute("aria-label", `New name for ${label}`);
  input.focus();
  input.select();
  findElement(".cancel", form).onclick = closeForm;
  form.onkeydown = (event) => void (event.key === "Escape" && closeForm());
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!isConnected()) return;
    const { state } = await sendRequest("rename", { label, new_label: input.value.trim() });
    if (state === "done") closeForm();
  };
}

// The id protects a change from another browser; the second click of a double click is ignored.
findElement("#undo").onclick = (event) => {
  if (event.detail < 2) sendRequest("undo", { change_id: lastChangeId });
};
findElement("#purge").onclick = () => findElement("#purge-dialog").showModal();
findElement("#confirm-purge").onclick = () => sendRequest("purge");
