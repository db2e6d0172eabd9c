// The live view: the frame, and the contours, labels and fixations drawn over it.

import { createSvgElement, findElement } from "./dom.js";
import { decodeJpeg, drawBitmap } from "./images.js";
import { classifyObject, findObject, formatLabel } from "./scene.js";

const view = findElement("#live");
const overlay = findElement("#contours");

/** The record of the frame on screen: `width`, `height`, `frame_stamp` and its results. */
export let frame = null;
/** The visible objects in that frame, each with `box` and `contour` in its pixels. */
export let shapes = [];

let target = null;
let freezeDeadline = 0;

/** Keeps the current frame on screen for `milliseconds`; 0 resumes. */
export const freezeFrame = (milliseconds) => (freezeDeadline = performance.now() + milliseconds);

export async function renderLiveView(record, jpeg) {
  const bitmap = await decodeJpeg(jpeg);
  if (performance.now() < freezeDeadline) return bitmap.close();
  drawBitmap(view, bitmap);
  frame = record;
  drawOverlay();
}

/** Highlights `object`. With `isNew`, its contour is drawn before any result has its id. */
export function highlightTarget(object, isNew = false) {
  target = object;
  if (frame && isNew && object.box) {
    const otherDetections = (frame.detections ?? []).filter(({ id }) => id !== object.id);
    frame = { ...frame, detections: [...otherDetections, object] };
  }
  if (frame) drawOverlay();
}

function drawOverlay() {
  const { width, height, fixations = [], detections = [] } = frame;
  const boxTarget = target && target.id === null ? [target] : [];
  shapes = [...detections, ...boxTarget].map((detection) => {
    const isTarget = detection.id === target?.id;
    const object = isTarget ? target : findObject(detection.id);
    return { ...object, ...detection, isTarget, contour: fitContour(object, detection.box) };
  });
  const fixationCircles = fixations.map(({ x, y, radius }, index) =>
    createSvgElement("circle", { class: index ? "fixation" : "fixation gaze", cx: x, cy: y, r: radius }),
  );
  const polygons = shapes.map((shape) =>
    createSvgElement("polygon", {
      class: shape.isTarget ? "target" : `contour ${shape.selected ? "pinned" : classifyObject(shape)}`,
      points: shape.contour.join(" "),
    }),
  );
  const labelledShapes = shapes.filter(({ label, isTarget }) => label !== null && !isTarget);
  view.classList.toggle("has-target", target !== null);
  view.classList.toggle("has-pinned", shapes.some(({ selected }) => selected));
  overlay.setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`);
  overlay.replaceChildren(...fixationCircles.reverse(), ...polygons);
  findElement("#names").replaceChildren(...labelledShapes.map(createLabelElement));
}

/** Contours arrive at a lower rate than boxes, so the last contour is mapped onto `box`. */
function fitContour(object, box) {
  const [left, top, width, height] = box;
  if (!object?.contour || !object.box) {
    return [[0, 0], [1, 0], [1, 1], [0, 1]].map(([x, y]) => [left + x * width, top + y * height]);
  }
  const mapCoordinate = (value, axis) =>
    box[axis] + ((value - object.box[axis]) * box[axis + 2]) / object.box[axis + 2];
  return object.contour.map((point) => point.map(mapCoordinate));
}

function createLabelElement(shape) {
  const [left, top, width] = shape.box;
  const element = document.createElement("span");
  const x = (left + width / 2) / frame.width;
  element.className = classifyObject(shape);
  element.textContent = formatLabel(shape);
  Object.assign(element.style, {
    left: `${100 * x}%`,
    top: `max(${(100 * top) / frame.height}%, 1.5em)`,
    translate: `${x < 0.1 ? -20 : x > 0.9 ? -80 : -50}% -110%`,
  });
  return element;
}
