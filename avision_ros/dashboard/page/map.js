// The object map from above: the fixed frame's x axis points up the page, and its y axis left.

import { createSvgElement, findElement, setText } from "./dom.js";
import { classifyObject, formatLabel, scene } from "./scene.js";
import { selectRegion } from "./target.js";

const GRID_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]; // Metres.
const MAX_CELL_COUNT = 12;
const MARGIN = 16; // Pixels, as are the next three.
const MIN_RADIUS = 4;
const CONE_LENGTH = 46;
const LINE_HEIGHT = 12;
const CONE_HALF_ANGLE = 0.45; // Radians; it shows the heading, not the field of view.

const mapElement = findElement("#plan");

export function renderMap() {
  const { width, height } = mapElement.getBoundingClientRect();
  if (!scene?.camera || !width) return;
  const objects = scene.objects.filter(({ present }) => present);
  const { step, scale, project, centre } = fitView([scene.camera, ...objects], width, height);
  const [x, y] = project(scene.camera.position);
  const heading = Math.atan2(scene.camera.direction[1], scene.camera.direction[0]);
  const edges = [heading - CONE_HALF_ANGLE, heading + CONE_HALF_ANGLE].map((angle) => [
    x - CONE_LENGTH * Math.sin(angle),
    y - CONE_LENGTH * Math.cos(angle),
  ]);
  const labelBoxes = [];
  mapElement.replaceChildren(
    createGrid(project(centre.map((value) => Math.round(value / step) * step)), step * scale, width, height),
    createSvgElement("polygon", { class: "cone", points: [[x, y], ...edges].join(" ") }),
    createSvgElement("circle", { class: "camera", cx: x, cy: y, r: MIN_RADIUS }),
    ...objects.map((object) => createMarker(object, project, scale, labelBoxes)),
  );
  setText(findElement("#plan-scale"), `${step} m grid in ${scene.frame}`);
}

/** The bounds are rounded to the grid, so that the view does not follow every small update. */
function fitView(items, width, height) {
  const ranges = [0, 1].map((axis) => {
    const values = items.flatMap(({ position, size = [0, 0] }) =>
      [-0.5, 0.5].map((side) => position[axis] + side * Math.max(size[0], size[1])),
    );
    return [Math.min(...values), Math.max(...values)];
  });
  const extent = Math.max(...ranges.map(([min, max]) => max - min));
  const step = GRID_STEPS.find((each) => extent <= each * MAX_CELL_COUNT) ?? GRID_STEPS.at(-1);
  const bounds = ranges.map(([min, max]) => [Math.floor(min / step), Math.ceil(max / step)]);
  const centre = bounds.map(([min, max]) => ((min + max) * step) / 2);
  const [spanX, spanY] = bounds.map(([min, max]) => Math.max(max - min, 3) * step);
  const scale = Math.min((height - 2 * MARGIN) / spanX, (width - 2 * MARGIN) / spanY);
  const project = ([x, y]) => [width / 2 - (y - centre[1]) * scale, height / 2 - (x - centre[0]) * scale];
  return { step, scale, project, centre };
}

function createGrid([x, y], spacing, width, height) {
  let d = "";
  for (let left = x % spacing; spacing >= 1 && left < width; left += spacing) d += `M${left} 0V${height}`;
  for (let top = y % spacing; spacing >= 1 && top < height; top += spacing) d += `M0 ${top}H${width}`;
  return createSvgElement("path", { class: "grid", d });
}

function createMarker(object, project, scale, labelBoxes) {
  const [cx, cy] = project(object.position);
  // The error is mostly in distance, so it is drawn along the line of sight.
  const ray = object.position.map((value, axis) => value - scene.camera.position[axis]);
  const extent = object.uncertainty / (Math.hypot(...ray) || 1);
  const [[x1, y1], [x2, y2]] = [-extent, extent].map((factor) =>
    project(object.position.map((value, axis) => value + factor * ray[axis])),
  );
  const r = Math.max((scale * Math.max(object.size[0], object.size[1])) / 2, MIN_RADIUS);
  const group = createSvgElement("g", { class: object.selected ? "selected" : classifyObject(object) });
  group.dataset.id = object.id;
  group.append(
    createSvgElement("line", { class: "uncertainty", x1, y1, x2, y2 }),
    createSvgElement("circle", { class: "body", cx, cy, r }),
  );
  if (object.label === null) return group;
  const name = formatLabel(object).slice(0, 20);
  const halfWidth = 3.2 * name.length;
  const isFree = (y) =>
    labelBoxes.every((b) => Math.abs(b.y - y) >= LINE_HEIGHT || Math.abs(b.x - cx) >= b.halfWidth + halfWidth);
  const y = [cy - r - 3, cy + r + LINE_HEIGHT - 1].find(isFree) ?? cy + 4;
  labelBoxes.push({ x: cx, y, halfWidth });
  group.appendChild(createSvgElement("text", { x: cx, y })).textContent = name;
  return group;
}

// Markers are replaced several times a second, and a click needs one element from press to release.
let pressedId = null;
mapElement.onpointerdown = (event) => {
  pressedId = event.target.closest("[data-id]")?.dataset.id;
  mapElement.setPointerCapture(event.pointerId);
};
mapElement.onpointerup = () => void (pressedId && selectRegion(Number(pressedId)));
