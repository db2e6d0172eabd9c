// Sends requests, and shows their progress and replies in the panel where each was started.

import { connectionEvents, createId, sendMessage, sendQuery } from "./connection.js";
import { bindButton, findElement, renderList, setText } from "./dom.js";
import { scene } from "./scene.js";
import { renderViews } from "./views.js";

const MAX_REPLY_COUNT = 2; // In each panel.
const CANCEL_RETRY_MS = 400;
const LIBRARY_ACTIONS = ["find", "rename", "forget", "remove_view", "undo", "purge"];
const SILENT_ACTIONS = ["hold", "release", "resume", "look", "follow"]; // Shown only when refused.
const CANCELLABLE_ACTIONS = ["teach", "correct", "reject", "find"];
const PROGRESS_TEXTS = {
  teach: (name) => `Learning ${name}…`,
  correct: (name) => `Correcting to ${name}…`,
  reject: () => "Learning what it is not…",
  find: (name) => `Looking for ${name}…`,
  rename: (name) => `Renaming ${name}…`,
  forget: (name) => `Forgetting ${name}…`,
  remove_view: () => "Removing the view…",
  undo: () => "Undoing…",
  purge: () => "Deleting…",
};

const dismissedIds = new Set();
const stoppedIds = new Set();
const ownRequests = new Map(); // By id, until their replies arrive.
let entries = null;
let undeliveredEntries = [];
let unconfirmedIds = []; // Requests that were pending when the connection closed.

/** Resolves to the request's last entry, whose `state` is "done", "stopped" or "refused". */
export function sendRequest(action, details = {}) {
  const id = createId();
  sendMessage({ request: { action, id, ...details } });
  return new Promise((resolve) => ownRequests.set(id, { action, label: details.label, resolve }));
}

export const listRunningRequests = () => (entries ?? []).filter(({ state }) => state === "running");

/** Repeats until the request ends, since a cancellation can reach the pipeline before it does. */
export async function stopRequest(id) {
  if (stoppedIds.has(id)) return;
  stoppedIds.add(id);
  renderRequests();
  while (listRunningRequests().some((entry) => entry.id === id)) {
    await sendQuery("cancel", { request_id: id });
    await new Promise((resolve) => setTimeout(resolve, CANCEL_RETRY_MS));
  }
}

export function updateRequests(latest) {
  if (entries === null) {
    for (const { id, state } of latest) if (state !== "running") dismissedIds.add(id);
  }
  for (const id of unconfirmedIds.splice(0)) {
    if (!ownRequests.has(id) || latest.some((entry) => entry.id === id)) continue;
    const { action, label } = ownRequests.get(id);
    const subject = label ? `the request for “${label}”` : "a request";
    const message = `The connection was lost, and ${subject} has no reply. Check, and try again.`;
    undeliveredEntries.push({ id, action, label, message, state: "refused", views: [] });
  }
  undeliveredEntries = undeliveredEntries.filter(({ id }) => !dismissedIds.has(id));
  entries = [...undeliveredEntries, ...latest];
  for (const entry of entries.filter(({ state }) => state !== "running")) {
    ownRequests.get(entry.id)?.resolve(entry);
    ownRequests.delete(entry.id);
  }
  renderRequests();
}

export function renderRequests() {
  const visible = (entries ?? []).filter(
    ({ id, action, state }) =>
      !dismissedIds.has(id) && (state === "refused" || !SILENT_ACTIONS.includes(action)),
  );
  const isForLibrary = ({ action }) => LIBRARY_ACTIONS.includes(action);
  renderPanel(findElement("#library-requests"), visible.filter(isForLibrary));
  renderPanel(findElement("#live-requests"), visible.filter((entry) => !isForLibrary(entry)));
}

function renderPanel(list, panelEntries) {
  const running = panelEntries.filter(({ state }) => state === "running");
  const replies = panelEntries.filter(({ state }) => state !== "running").reverse();
  for (const { id } of replies.splice(MAX_REPLY_COUNT)) dismissedIds.add(id);
  renderList(list, "#request-row", [...running, ...replies], ({ id }) => id, renderRequest);
}

function renderRequest(row, entry) {
  const { id, action, label, state, views } = entry;
  const progress = scene?.requests?.find((request) => request.id === id);
  const isRunning = state === "running";
  if (row.className !== state && views.length) renderViews(findElement(".views", row), label, views);
  row.className = state;
  setText(findElement(".text", row), isRunning ? describeProgress(entry, progress) : describeReply(entry));
  const bar = findElement("progress", row);
  bar.hidden = !isRunning || progress?.state !== "collecting";
  bar.value = progress?.feedback.progress ?? 0;
  const button = findElement("button", row);
  // A search's Stop button takes the position of its Find button.
  const canStop = CANCELLABLE_ACTIONS.includes(action) && action !== "find";
  button.hidden = isRunning && !canStop;
  button.disabled = isRunning && progress?.state === "learning"; // It is being saved.
  button.className = isRunning ? "stop" : "quiet local";
  setText(button, isRunning ? "Stop" : "×");
  bindButton(button, isRunning ? `Stop learning ${label}` : "Dismiss", () => {
    if (isRunning) return stopRequest(id);
    dismissedIds.add(id);
    renderRequests();
  });
}

function describeReply({ id, action, label, state, message }) {
  if (state === "stopped" && label && message === "Stopped.") {
    return `Stopped ${action === "find" ? "looking for" : "learning"} “${label}”.`;
  }
  const isTooLate = state === "done" && action !== "find" && stoppedIds.has(id);
  return isTooLate ? `${message} It was too late to stop; Undo reverts it.` : message;
}

function describeProgress({ id, action, label }, progress) {
  const name = label ? `“${label}”` : "This request";
  if (progress?.state === "learning") return `Saving ${label ? name : "the change"}…`;
  if (stoppedIds.has(id)) return "Stopping…";
  if (progress?.state === "queued") return `${name} is waiting its turn.`;
  if (progress?.state === "collecting") return `Learning ${name}: turn it to show other sides.`;
  if (progress?.state === "verifying") return `Checking a possible ${name}…`;
  return PROGRESS_TEXTS[action](name);
}

connectionEvents.addEventListener("close", () => (unconfirmedIds = [...ownRequests.keys()]));
