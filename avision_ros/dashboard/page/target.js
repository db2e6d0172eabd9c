// The object that this page has pinned, and the form that labels it.

import { isConnected, sendQuery } from "./connection.js";
import { findElement, setText, setThumbnail } from "./dom.js";
import { highlightTarget, shapes } from "./live.js";
import { sendRequest } from "./requests.js";
import { findObject, formatLabel, scene } from "./scene.js";

const REFINEMENT_MARGIN = 0.5; // Of the target's longer side; a click outside starts a new selection.
const CONFIRMATION_TIMEOUT_MS = 2000; // Scene records from before a selection may arrive after its reply.
const LOST_MESSAGE = "The target was lost. Point at it again.";

const form = findElement("#teach-form");
const input = findElement("#name");
const modeButtons = { add: findElement("#add"), cut: findElement("#cut") };

let target = null; // Its scene-record entry. Without a scene, `id` is null and only `box` is set.
let confirmationTimer = null; // Runs until a scene record shows the new target as pinned.
let error = "";
let mode = null; // "add" or "cut", while that button is pressed.
let pendingCount = 0;
let queue = Promise.resolve();

/** Runs `task` after the earlier ones, so that each prompt applies to the preceding contour. */
function enqueueTask(task) {
  pendingCount += 1;
  renderForm();
  queue = queue.then(task).catch(reportError).then(() => {
    pendingCount -= 1;
    renderForm();
  });
}

/** Selects or refines the target with a `point` or `box` in the frame with `stamp`. */
export function submitPrompt({ point, box, isBackgroundPoint, stamp }) {
  const [visibleShapes, pressedMode] = [shapes, isBackgroundPoint ? "cut" : mode];
  enqueueTask(async () => {
    if (!scene) return setTarget(box ? { id: null, label: null, box } : null);
    if (box) return selectObject({ box, stamp });
    if (pressedMode === "cut") {
      if (target) await selectObject({ background_points: [point], stamp, region: target.id });
      return;
    }
    const isAddition = target && (pressedMode === "add" || isNearTarget(point, visibleShapes));
    await selectObject({ points: [point], stamp, region: isAddition ? target.id : null });
  });
}

/** Pins an object of the map without resegmenting it, and focuses the label field. */
export function selectRegion(region) {
  enqueueTask(() => selectObject({ region }));
  input.focus({ preventScroll: true });
  findElement("#live-panel").scrollIntoView({ block: "nearest" });
}

export function clearTarget() {
  enqueueTask(() => releaseTarget(""));
}

/** Follows the target in a new scene record, and reports its loss. */
export function updateTarget() {
  if (target && target.id !== null) {
    const object = findObject(target.id);
    if (object?.selected && object.present) setTarget(object, { keepsError: true });
    else if (!pendingCount && confirmationTimer === null) releaseTarget(LOST_MESSAGE);
  }
  renderForm();
}

function isNearTarget([x, y], visibleShapes) {
  const containsPoint = ([left, top, width, height], margin = 0) =>
    Math.abs(x - left - width / 2) <= width / 2 + margin &&
    Math.abs(y - top - height / 2) <= height / 2 + margin;
  const box = visibleShapes.find(({ id }) => id === target.id)?.box ?? target.box;
  if (!box || containsPoint(box)) return Boolean(box);
  const computeArea = (each) => each[2] * each[3];
  const isOnOther = visibleShapes.some((s) => containsPoint(s.box) && computeArea(s.box) < 4 * computeArea(box));
  return !isOnOther && containsPoint(box, REFINEMENT_MARGIN * Math.max(box[2], box[3]));
}

async function selectObject(prompt) {
  const reply = await sendQuery("select", prompt);
  if (!reply.error) setTarget(reply.object, { isNew: true });
  else if (target && prompt.region === target.id) error = reply.error;
  else releaseTarget(reply.error); // The next label must not apply to the previous target.
}

function setTarget(object, { isNew = false, keepsError = false } = {}) {
  if (object?.id !== target?.id) mode = null;
  if (!keepsError) error = "";
  target = object;
  clearTimeout(confirmationTimer);
  confirmationTimer = isNew ? setTimeout(endConfirmation, CONFIRMATION_TIMEOUT_MS) : null;
  highlightTarget(object, isNew);
}

function endConfirmation() {
  confirmationTimer = null;
  updateTarget();
}

function releaseTarget(message) {
  if (target && target.id !== null) sendQuery("deselect", { region: target.id });
  setTarget(null);
  error = message;
}

function submitLabel(label) {
  if (!isConnected() || (scene && !target)) {
    restoreText(label);
    if (isConnected()) error = `Nothing was learnt for “${label}”: there is no target. Point at the object.`;
  } else if (target?.id == null) {
    submitTeachRequest("teach", { label, box: target?.box }, label);
  } else {
    submitTeachRequest(isCorrection(label) ? "correct" : "teach", { label, region: target.id }, label);
  }
}

/** Passes the target to a request, which leaves the form free for the next object. */
async function submitTeachRequest(action, details, typedText = "") {
  const pendingReply = sendRequest(action, details);
  sendQuery("detach");
  setTarget(null);
  const { state, status } = await pendingReply;
  if (state === "done") return;
  const isFormIdle = !target && !pendingCount && !input.value;
  if (isFormIdle) restoreText(typedText);
  if (details.region === undefined) return;
  if (!isFormIdle || status === "TARGET_LOST") {
    if (isFormIdle) error = LOST_MESSAGE;
    if (target?.id !== details.region) sendQuery("deselect", { region: details.region });
    renderForm();
  } else {
    enqueueTask(() => selectObject({ region: details.region }));
  }
}

function restoreText(text) {
  input.value ||= text;
  saveDraft();
}

const saveDraft = () => (sessionStorage.draft = input.value);
const isCorrection = (label) => Boolean(target?.label && target.certain && label !== target.label);

function describeState() {
  if (pendingCount) return "Segmenting…";
  if (error) return error;
  if (!scene) return target ? "The box is the target." : "Drag a box around the object, or show it.";
  if (!target) return "Point at an object: click it, or drag a box around it.";
  const name = target.label === null ? `Object ${target.id}` : `“${formatLabel(target)}”`;
  if (!target.box) return `${name} is pinned, but out of view.`;
  return `${name} is pinned. ${mode === "cut" ? "Click what is not part of it." : "Click a missing part to add it."}`;
}

function renderForm() {
  const isTracked = target !== null && target.id !== null;
  form.dataset.state = pendingCount ? "pending" : target ? "pinned" : error ? "lost" : "none";
  setText(findElement("#target-state"), describeState());
  findElement("#target-state").classList.toggle("error", Boolean(error) && !pendingCount);
  findElement("#target-thumbnail").hidden = !target?.thumbnail;
  setThumbnail(findElement("#target-thumbnail"), target?.thumbnail);
  setText(findElement("#teach"), isCorrection(input.value.trim()) ? "Correct" : "Teach");
  for (const [name, button] of Object.entries(modeButtons)) {
    button.disabled = !isTracked;
    button.setAttribute("aria-pressed", mode === name);
  }
  findElement("#clear").disabled = !target && !error;
  findElement("#reject").hidden = !target?.label;
  setText(findElement("#reject"), `Not “${target?.label}”`);
}

for (const [name, button] of Object.entries(modeButtons)) {
  button.onclick = () => {
    mode = mode === name ? null : name;
    renderForm();
  };
}
findElement("#clear").onclick = clearTarget;
findElement("#reject").onclick = () =>
  enqueueTask(() => void (target && submitTeachRequest("reject", { region: target.id })));

input.value = sessionStorage.draft ?? "";
input.oninput = () => {
  saveDraft();
  renderForm();
};
// An on-screen keyboard shrinks the viewport; the target and its name must both stay in it.
visualViewport.addEventListener("resize", () => {
  if (document.activeElement !== input) return;
  input.scrollIntoView({ block: "nearest" });
  findElement("#live").scrollIntoView({ block: "nearest" });
});
form.onkeydown = (event) => {
  if (event.key === "Escape" && !event.isComposing) clearTarget();
};
form.onsubmit = (event) => {
  event.preventDefault();
  const label = input.value.trim();
  input.value = "";
  saveDraft();
  if (matchMedia("(pointer: coarse)").matches) input.blur(); // Closes the on-screen keyboard.
  enqueueTask(() => submitLabel(label));
};
renderForm();
