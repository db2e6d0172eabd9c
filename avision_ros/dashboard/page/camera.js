// Sends this device's camera to the pipeline, with one frame in flight at a time.

import { connectionEvents, isConnected, pageId, sendFrame, sendMessage } from "./connection.js";
import { findElement, setText } from "./dom.js";

const JPEG_QUALITY = 0.85;
const ERROR_MESSAGES = {
  NotAllowedError: "The camera is blocked. Allow it in the browser's settings for this site.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "The camera is in use by another program.",
};

const video = findElement("#camera-video");
const canvas = document.createElement("canvas");
const deviceList = findElement("#camera-device");

let state = { enabled: false, sender: null };
let limits = { size: 640, rate: 15 };
let stream = null;
let isStarting = false;
let isClaimPending = false; // The claim has been sent, and the server has not yet confirmed it.
let wakeLock = null;
let message = "";

const isSender = () => state.sender === pageId && isConnected();

export function updateCameraState(record) {
  state = record;
  if (state.sender === pageId) isClaimPending = false;
  else if (stream && state.sender === null) sendMessage({ camera: "resume" });
  else if (stream && !isClaimPending) stopCamera("Another browser took over as the camera.");
  renderControls();
}

export const setCameraLimits = (latest) => (limits = latest);

async function startCamera(deviceId) {
  closeStream(); // A phone opens one camera at a time.
  [isStarting, message] = [true, ""];
  renderControls();
  try {
    const choice = deviceId ? { deviceId: { exact: deviceId } } : { facingMode: "environment" };
    // With no height, the browser keeps the sensor's aspect ratio and crops nothing.
    const constraints = { ...choice, width: limits.size, resizeMode: "none" };
    stream = video.srcObject = await navigator.mediaDevices.getUserMedia({ video: constraints });
    const [track] = stream.getVideoTracks();
    track.onended = () => stopCamera("The camera was disconnected.");
    isClaimPending = state.sender !== pageId;
    sendMessage({ camera: "take" });
    await video.play();
    await listDevices(track.getSettings().deviceId);
    requestWakeLock();
  } catch (error) {
    stopCamera(ERROR_MESSAGES[error.name] ?? `The camera did not start: ${error.message || error.name}`);
  }
  isStarting = false;
  renderControls();
}

function stopCamera(reason = "") {
  closeStream();
  sendMessage({ camera: "release" });
  wakeLock?.release();
  [wakeLock, isClaimPending, message] = [null, false, reason];
  renderControls();
}

function closeStream() {
  for (const track of stream?.getTracks() ?? []) track.stop();
  stream = video.srcObject = null;
}

async function listDevices(currentId) {
  const devices = await navigator.mediaDevices.enumerateDevices();
  const cameras = devices.filter(({ kind }) => kind === "videoinput");
  deviceList.replaceChildren(...cameras.map(({ label, deviceId }) => new Option(label, deviceId)));
  deviceList.value = currentId;
}

/** A screen that sleeps stops the camera. The browser may refuse, as in power-saving mode. */
async function requestWakeLock() {
  if (stream) wakeLock = await navigator.wakeLock?.request("screen").catch(() => null);
}

/** The video is always upright: its width and height swap when the device is rotated. */
function captureFrame() {
  const scale = Math.min(limits.size / Math.max(video.videoWidth, video.videoHeight), 1);
  const [width, height] = [video.videoWidth, video.videoHeight].map((side) => Math.round(side * scale));
  if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.imageSmoothingQuality = "high";
  context.drawImage(video, 0, 0, width, height);
  // `toBlob` encodes only while the page is idle, and so takes seconds on a busy device.
  const binary = atob(canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1]);
  const jpeg = new Uint8Array(binary.length);
  for (let index = 0; index < jpeg.length; index++) jpeg[index] = binary.charCodeAt(index);
  return jpeg;
}

async function sendFrames() {
  let lastTime = null;
  while (true) {
    const deadline = performance.now() + 1000 / limits.rate;
    const hasNewFrame = stream && video.readyState >= video.HAVE_CURRENT_DATA && video.currentTime !== lastTime;
    if (hasNewFrame && isSender()) {
      lastTime = video.currentTime;
      const { error = "" } = await sendFrame(captureFrame());
      if (stream && isSender() && error !== message) {
        message = error;
        renderControls();
      }
    }
    await new Promise((resolve) => setTimeout(resolve, deadline - performance.now()));
  }
}

function renderControls() {
  const hasOtherSender = state.sender !== null && state.sender !== pageId;
  const button = findElement("#camera-toggle");
  findElement("#camera").hidden = !state.enabled;
  setText(button, stream ? "Stop camera" : hasOtherSender ? "Use this camera instead" : "Use this camera");
  button.className = stream ? "local" : hasOtherSender ? "" : "primary";
  deviceList.hidden = !stream || deviceList.length < 2;
  const idle = hasOtherSender ? "Another browser is the camera." : "No browser is the camera yet.";
  const status = isStarting ? "Starting the camera…" : stream ? "This device is the camera." : idle;
  setText(findElement("#camera-state"), message || status);
}

findElement("#camera-toggle").onclick = () => {
  if (isStarting) return;
  if (stream) stopCamera();
  else startCamera();
};
deviceList.onchange = () => startCamera(deviceList.value);
connectionEvents.addEventListener("close", () => {
  [state, isClaimPending] = [{ ...state, sender: null }, false];
});
connectionEvents.addEventListener("open", () => {
  if (!stream) return;
  sendMessage({ camera: "resume" });
  video.play().catch(() => stopCamera("The camera was interrupted."));
  requestWakeLock();
});
sendFrames();
