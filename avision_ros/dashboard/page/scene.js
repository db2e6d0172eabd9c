// The latest scene record, and the display labels of its objects.

/** Null in a pipeline without `scene_memory`. */
export let scene = null;

export const setScene = (record) => (scene = record);
export const findObject = (id) => scene?.objects.find((object) => object.id === id);

export function formatLabel({ id, label, certain }) {
  return label === null ? `unknown ${id}` : certain === false ? `${label}?` : label;
}

/** Returns the CSS class for the label confidence of `object`. */
export function classifyObject({ label, certain, verified, present }) {
  if (present === false) return "gone";
  if (label === null) return "unknown";
  return verified === false ? "unverified" : certain === false ? "uncertain" : "named";
}
