import { setCameraLimits, updateCameraState } from "./camera.js";
import { startConnection, updateSubscriptions } from "./connection.js";
import { findElement } from "./dom.js";
import { decodeJpeg, drawBitmap } from "./images.js";
import { renderLabels, renderLibrary } from "./library.js";
import { renderLiveView } from "./live.js";
import { renderNodes } from "./nodes.js";
import { renderObjects } from "./objects.js";
import "./pairing.js";
import { renderMap } from "./map.js";
import "./pointing.js";
import { renderRequests, updateRequests } from "./requests.js";
import { setScene } from "./scene.js";
import { updateTarget } from "./target.js";

const createSideView = (id) => async (_, jpeg) => drawBitmap(findElement(id), await decodeJpeg(jpeg));

const channels = {
  live: renderLiveView,
  saliency: createSideView("#saliency"),
  top_down: createSideView("#top-down"),
  cortical: createSideView("#cortical"),
  camera: updateCameraState,
  library: renderLibrary,
  nodes(record) {
    renderNodes(record);
    setCameraLimits(record.camera);
    findElement("#pair").hidden = !record.can_pair;
  },
  requests(entries) {
    updateRequests(entries);
    renderLabels();
  },
  scene(record) {
    setScene(record);
    document.body.classList.add("has-scene");
    for (const render of [updateTarget, renderObjects, renderMap, renderRequests, renderLabels]) {
      render();
    }
  },
};

findElement("#masks").onclick = ({ currentTarget }) =>
  currentTarget.setAttribute("aria-pressed", findElement("#live").classList.toggle("masks"));

// A collapsed view is not computed.
const isSubscribed = (channel) => findElement(`details[data-view=${channel}]`)?.open ?? true;
for (const view of document.querySelectorAll("details[data-view]")) view.ontoggle = updateSubscriptions;
startConnection(channels, () => Object.keys(channels).filter(isSubscribed));
