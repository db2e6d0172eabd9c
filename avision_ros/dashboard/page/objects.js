// The objects of the map, the gaze and the recent events.

import { bindButton, findElement, renderList, setText, setThumbnail } from "./dom.js";
import { sendRequest } from "./requests.js";
import { classifyObject, findObject, formatLabel, scene } from "./scene.js";
import { selectRegion } from "./target.js";

const GAZE_REASONS = {
  new: "something new",
  moving: "it is moving",
  unsure: "checking its name",
  unseen: "exploring",
  revisit: "checking on it",
  search: "searching",
  found: "found",
  asked: "as asked",
};
const BADGES = { gone: "gone", unverified: "not verified", uncertain: "uncertain" };

export function renderObjects() {
  const { stamp, gaze, objects, events, paused } = scene;
  const absentCount = objects.filter(({ present }) => !present).length;
  const gone = absentCount ? `, ${absentCount} gone` : "";
  setText(findElement("#count"), `${objects.length - absentCount} here${gone}`);
  const fixated = findObject(gaze.id);
  const parts = [fixated && formatLabel(fixated), GAZE_REASONS[gaze.reason] ?? gaze.reason];
  setText(findElement("#gaze"), paused ? "paused" : parts.filter(Boolean).join(" · "));
  const isGazeHeld = ["asked", "found"].includes(gaze.reason) && !fixated?.selected;
  findElement("#unfollow").hidden = paused || !isGazeHeld;
  findElement("#resume").hidden = !paused;

  const sorted = objects.toSorted((a, b) => a.id - b.id); // Cards keep their positions.
  renderList(findElement("#objects"), "#object-row", sorted, ({ id }) => id, renderCard);
  renderList(findElement("#events"), "#event-row", events.toReversed(), (_, i) => i, (row, event) => {
    row.dataset.kind = event.kind;
    setText(findElement(".kind", row), event.kind);
    setText(findElement(".text", row), formatLabel(event));
    setText(findElement("time", row), formatAge(stamp - event.stamp));
  });
}

function renderCard(card, object) {
  const { id: region, label, present } = object;
  const [name, kind] = [formatLabel(object), classifyObject(object)];
  card.className = `object ${kind}${object.selected ? " selected" : ""}`;
  card.setAttribute("aria-current", region === scene.gaze.id);
  setThumbnail(findElement("img", card), object.thumbnail);
  for (const button of card.querySelectorAll("button")) button.disabled = !present;
  setText(findElement(".badge", card), BADGES[kind] ?? "");
  setText(findElement("h3", card), name);
  findElement("h3", card).title = `${name} (object ${region})`;
  setText(findElement(".direction", card), formatDirection(object.direction));
  setText(findElement(".seen", card), `seen ${formatAge(scene.stamp - object.last_seen)}`);
  const verb = label === null ? "Name" : "Correct";
  setText(findElement(".name", card), verb);
  bindButton(findElement(".name", card), `${verb} ${name}`, () => selectRegion(region));
  bindButton(findElement(".look", card), `Look at ${name}`, () => sendRequest("look", { region }));
  bindButton(findElement(".follow", card), `Follow ${name}`, () => sendRequest("follow", { region }));
}

function formatDirection([x, y, z]) {
  const formatAngle = (radians, positive, negative) => {
    const degrees = Math.round((radians * 180) / Math.PI);
    return `${Math.abs(degrees)}° ${degrees < 0 ? negative : positive}`;
  };
  const elevation = Math.atan2(z, Math.hypot(x, y));
  return `${formatAngle(Math.atan2(y, x), "left", "right")}, ${formatAngle(elevation, "up", "down")}`;
}

function formatAge(nanoseconds) {
  const seconds = nanoseconds / 1e9;
  if (seconds < 1) return "now";
  const [unit, length] = seconds < 60 ? ["s", 1] : seconds < 3600 ? ["min", 60] : ["h", 3600];
  return `${Math.floor(seconds / length)} ${unit} ago`;
}

findElement("#resume").onclick = () => sendRequest("resume");
findElement("#unfollow").onclick = () => sendRequest("follow", { region: null });
