// Draws a channel's JPEG, and marks the view when no more arrive.

import { findElement, setText } from "./dom.js";

const STALE_TIMEOUT_MS = 3000;

const staleTimers = new Map();

export const decodeJpeg = (jpeg) => createImageBitmap(new Blob([jpeg], { type: "image/jpeg" }));

export function drawBitmap(view, bitmap) {
  const canvas = findElement("canvas", view);
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
    view.style.setProperty("--aspect", bitmap.width / bitmap.height);
  }
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap.close();
  const notice = findElement(".notice", view);
  notice.hidden = true;
  setText(notice, notice.dataset.stale ?? "No new images");
  clearTimeout(staleTimers.get(view));
  staleTimers.set(view, setTimeout(() => (notice.hidden = false), STALE_TIMEOUT_MS));
}
