// DOM updates. Text is set through `textContent` only; the Content Security Policy rejects markup.

export const findElement = (selector, root = document) => root.querySelector(selector);

/** Skips unchanged text, which preserves the selection and avoids screen reader announcements. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Renders a row of `list` for each item. Rows are reused by key, which preserves the focus. */
export function renderList(list, template, items, getKey, updateRow) {
  const keys = items.map((item, index) => String(getKey(item, index)));
  const rows = new Map([...list.children].map((row) => [row.dataset.key, row]));
  for (const [key, row] of rows) if (!keys.includes(key)) removeRow(row);
  items.forEach((item, index) => {
    const row =
      rows.get(keys[index]) ?? findElement(template).content.firstElementChild.cloneNode(true);
    row.dataset.key = keys[index];
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
    updateRow(row, item);
  });
}

/** Moves the focus to the enclosing panel first; it would otherwise return to the page's top. */
function removeRow(row) {
  if (row.contains(document.activeElement)) row.closest("section")?.focus({ preventScroll: true });
  row.remove();
}

/** Sets a button's accessible name, which says what it acts on, and its handler. */
export function bindButton(button, name, onClick) {
  button.setAttribute("aria-label", name);
  button.onclick = onClick;
}

export function setThumbnail(image, base64) {
  const source = `data:image/jpeg;base64,${base64}`;
  if (base64 && image.src !== source) image.src = source;
}

export function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
