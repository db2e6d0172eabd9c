// Converts clicks, taps, drags and keys on the live view into prompts for the target.

import { isConnected } from "./connection.js";
import { findElement } from "./dom.js";
import { frame, freezeFrame } from "./live.js";
import { clearTarget, submitPrompt } from "./target.js";

const MIN_DRAG_PIXELS = 12; // On screen; a tap moves less.
const MIN_BOX_SIDE = 4; // In the frame.
const MAX_FREEZE_MS = 2500; // The pipeline keeps only a few seconds of frames.
const KEY_STEP = 0.04; // Of the image's side.
const FINE_KEY_STEP = 0.01;
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const view = findElement("#live");
const cursor = findElement("#cursor");
const dragBox = findElement("#drag-box");

// Positions are fractions of the image's size.
let position = [0.5, 0.5];
let corner = null;
let pointerDownEvent = null;

const toPercent = (fraction) => `${100 * fraction}%`;

function moveCursor(next) {
  position = next.map((fraction) => Math.min(Math.max(fraction, 0), 1));
  Object.assign(cursor.style, { left: toPercent(position[0]), top: toPercent(position[1]) });
  dragBox.hidden = corner === null;
  if (corner) {
    const [left, top, width, height] = computeBox().map(toPercent);
    Object.assign(dragBox.style, { left, top, width, height });
  }
}

function computeBox() {
  const origin = corner.map((value, axis) => Math.min(value, position[axis]));
  return [...origin, ...corner.map((value, axis) => Math.abs(value - position[axis]))];
}

function locateEvent({ clientX, clientY }) {
  const { left, top, width, height } = view.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height];
}

function endGesture() {
  corner = pointerDownEvent = null;
  dragBox.hidden = true;
  freezeFrame(0);
}

function submitGesture(isBackgroundPoint) {
  const size = [frame.width, frame.height];
  const toPixels = (fraction, index) => Math.round(fraction * (size[index % 2] - 1));
  const box = corner && computeBox().map(toPixels);
  const isBox = box && Math.min(box[2], box[3]) >= MIN_BOX_SIDE;
  const geometry = isBox ? { box } : { point: position.map(toPixels) };
  submitPrompt({ ...geometry, isBackgroundPoint, stamp: frame.frame_stamp });
  endGesture();
}

view.onpointerdown = (event) => {
  if (!event.isPrimary) return endGesture(); // A pinch.
  if (!frame || !isConnected() || event.button === 1) return;
  view.setPointerCapture(event.pointerId);
  corner = null;
  pointerDownEvent = event;
  freezeFrame(MAX_FREEZE_MS);
  moveCursor(locateEvent(event));
};

view.onpointermove = (event) => {
  if (!pointerDownEvent) return;
  const { clientX, clientY } = pointerDownEvent;
  const distance = Math.hypot(event.clientX - clientX, event.clientY - clientY);
  if (distance >= MIN_DRAG_PIXELS) corner ??= position;
  if (corner) moveCursor(locateEvent(event));
};

view.onpointerup = (event) => {
  if (!pointerDownEvent) return;
  submitGesture(event.shiftKey || pointerDownEvent.button === 2);
  // On a touch screen this would open the keyboard before the contour can be checked.
  if (event.pointerType === "mouse") findElement("#name").focus({ preventScroll: true });
};

view.onpointercancel = endGesture;
view.oncontextmenu = (event) => event.preventDefault();

view.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key in ARROW_DIRECTIONS) {
    const step = event.shiftKey ? FINE_KEY_STEP : KEY_STEP;
    moveCursor(position.map((fraction, axis) => fraction + step * ARROW_DIRECTIONS[event.key][axis]));
  } else if (event.key === "Enter" || event.key === " ") {
    if (frame && isConnected() && !event.repeat) submitGesture(event.shiftKey);
  } else if (event.key.toLowerCase() === "b") {
    corner = position;
    moveCursor(position);
  } else if (event.key === "Escape") {
    if (corner) endGesture();
    else clearTarget();
  } else return;
  event.preventDefault();
};
