// Shows a QR code with which another device opens the page, already logged in.

import { sendQuery } from "./connection.js";
import { findElement, setText } from "./dom.js";

const dialog = findElement("#pairing");
const addressList = findElement("select", dialog);
const image = findElement("img", dialog);

let expiryTimer = null;

function showSelectedCode() {
  image.src = `data:image/png;base64,${addressList.value}`;
}

findElement("#pair").onclick = async () => {
  const { links = [], lifetime = 0, error = "" } = await sendQuery("pair");
  const options = links.map(({ address, png }) => {
    const isCurrentOrigin = new URL(address).origin === location.origin;
    return new Option(address, png, isCurrentOrigin, isCurrentOrigin);
  });
  addressList.replaceChildren(...options);
  image.hidden = addressList.hidden = !links.length;
  setText(findElement(".error", dialog), error);
  if (links.length) showSelectedCode();
  dialog.showModal();
  clearTimeout(expiryTimer);
  if (lifetime) expiryTimer = setTimeout(() => dialog.close(), 1000 * lifetime);
};
addressList.onchange = showSelectedCode;
