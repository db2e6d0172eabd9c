// The page's WebSocket. It reconnects automatically, and is closed while the tab is hidden.

import { findElement, setText } from "./dom.js";

const CLOSE_BAD_TOKEN = 4401;
const CLOSE_TOO_MANY_CLIENTS = 4429;
const RECONNECT_DELAY_MS = 1000;
const DISCONNECTED_MESSAGE = "The dashboard is not connected; try again when it has reconnected.";

export const createId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
export const pageId = createId();
/** Dispatches "open" when the server has authenticated the page, and "close". */
export const connectionEvents = new EventTarget();

const pendingReplies = new Map();
let socket = null;
let isAuthenticated = false;
let retryTimer = null;
let queryCount = 0;
let handlers = {};
let listChannels = () => [];

/** `channels` maps each channel to its handler; `listSubscribed` gives those currently needed. */
export function startConnection(channels, listSubscribed) {
  [handlers, listChannels] = [channels, listSubscribed];
  const login = findElement("#login");
  login.oncancel = (event) => event.preventDefault();
  login.onclose = () => {
    sessionStorage.token = findElement("input", login).value.trim();
    findElement("form", login).reset();
    openSocket();
  };
  document.addEventListener("visibilitychange", openSocket);
  window.onhashchange = () => location.reload();
  if (location.hash) readPairingCode();
  openSocket();
}

/** The server exchanges the single-use code in the URL's fragment for the token. */
function readPairingCode() {
  sessionStorage.token = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
}

export const isConnected = () => isAuthenticated;
export const updateSubscriptions = () => sendMessage({ watch: listChannels() });

export function sendMessage(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

/** Resolves to the reply, which has `error` if the query failed. */
export function sendQuery(action, details) {
  const id = ++queryCount;
  return exchangeMessage(id, JSON.stringify({ query: [id, { action, ...details }] }));
}

/** Resolves once the server has published `jpeg`, or refused it with an `error`. */
export const sendFrame = (jpeg) => exchangeMessage("frame", jpeg);

function exchangeMessage(id, data) {
  if (!isAuthenticated) return Promise.resolve({ error: DISCONNECTED_MESSAGE });
  socket.send(data);
  return new Promise((resolve) => pendingReplies.set(id, resolve));
}

function openSocket() {
  clearTimeout(retryTimer);
  if (socket) {
    socket.onclose = socket.onmessage = null;
    socket.close();
  }
  if (document.hidden) return setState(false, "Paused");
  // Plain HTTP beyond loopback, as through a port forwarder, would expose the token.
  if (!isSecureContext) return setState(false, "Not encrypted; open this page over HTTPS");
  if (isAuthenticated) setState(false, "Reconnecting…");
  socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  socket.onopen = () =>
    sendMessage({ token: sessionStorage.token ?? "", page_id: pageId, watch: listChannels() });
  socket.onmessage = receiveMessage;
  socket.onclose = ({ code }) => {
    if (code === CLOSE_BAD_TOKEN) {
      setState(false, "Locked");
      findElement("#login .error").hidden = !sessionStorage.token;
      findElement("#login").showModal();
    } else {
      setState(false, code === CLOSE_TOO_MANY_CLIENTS ? "Too many browsers; waiting…" : "Reconnecting…");
      retryTimer = setTimeout(openSocket, RECONNECT_DELAY_MS);
    }
  };
}

/** A message is a line of JSON, then an optional JPEG. The next is sent after this one is acknowledged. */
async function receiveMessage({ data }) {
  if (!isAuthenticated) setState(true, "Connected");
  const bytes = new Uint8Array(data);
  const end = bytes.indexOf(10);
  const [channel, record] = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
  if (channel === "token") {
    sessionStorage.token = record;
    return;
  }
  if (channel === "reply") {
    pendingReplies.get(record.id)?.(record);
    pendingReplies.delete(record.id);
    return;
  }
  try {
    await handlers[channel](record, bytes.subarray(end + 1));
  } finally {
    sendMessage({ shown: channel });
  }
}

function setState(isOpen, text) {
  isAuthenticated = isOpen;
  document.body.dataset.connection = isOpen ? "connected" : "lost";
  setText(findElement("#connection"), text);
  for (const resolve of pendingReplies.values()) resolve({ error: DISCONNECTED_MESSAGE });
  pendingReplies.clear();
  connectionEvents.dispatchEvent(new Event(isOpen ? "open" : "close"));
}

// Blocks buttons that need the server while disconnected. Text fields stay editable.
document.addEventListener(
  "click",
  (event) => {
    if (isAuthenticated || !event.target.closest("button:not(.local)")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
