// The nodes' diagnostics, and the head's controls.

import { findElement, renderList, setText } from "./dom.js";
import { sendRequest } from "./requests.js";
import { scene } from "./scene.js";

export function renderNodes({ namespace, nodes, has_joints }) {
  const saccade = nodes.find(({ name }) => name === "saccade");
  // Until its first frame, the scene record has no valid `has_head`.
  const hasHead = scene?.camera ? scene.has_head : Boolean(saccade) && has_joints;
  const isHeld = Boolean(saccade && !saccade.silent && saccade.problem.startsWith("The head is held"));
  setText(findElement("#namespace"), namespace === "/" ? "" : namespace);
  findElement("#head").hidden = !hasHead;
  findElement("#held").hidden = !isHeld;
  const visibleNodes = nodes.filter((node) => node !== saccade || hasHead || has_joints);
  renderList(findElement("#nodes"), "#node-row", visibleNodes, ({ name }) => name, (row, node) => {
    const formatValue = (value, unit) =>
      value && !node.silent ? `${Number(value).toFixed(Math.abs(value) < 10 ? 1 : 0)} ${unit}` : "–";
    const problem = node === saccade && isHeld ? "held" : node.problem;
    row.className = node.silent ? "silent" : problem === "held" ? "held" : problem ? "warning" : "";
    setText(findElement("th", row), node.name);
    setText(findElement(".rate", row), formatValue(node.rate_hz, "Hz"));
    setText(findElement(".latency", row), formatValue(node.latency_ms, "ms"));
    setText(findElement(".state", row), node.silent ? "stopped reporting" : problem || "running");
  });
}

findElement("#hold").onclick = () => sendRequest("hold");
findElement("#release").onclick = () => sendRequest("release");
