/** Where in a model the user is, and its form in the URL hash. */

/** These say how one tensor is shown, and mean nothing for another. */
const WITHIN_TENSOR = ["stored", "slice", "rows", "cols", "at", "mode", "scale", "range", "as"] as const;
const KEYS = [
  "view",
  "with",
  "tensor",
  ...WITHIN_TENSOR,
  "pane",
  "token",
  "key",
  "shard",
  "ctx",
  "cache",
  "vram",
  "ram",
  "against",
  "apply",
  "colour",
  "step",
  "layer",
  "head",
  "tokens",
  "channels",
  "pin",
  "shade",
] as const;

export type Place = Partial<Record<(typeof KEYS)[number], string>>;

/** A tensor that shares its name with the packed matrix that it is a member of is hidden by it. */
export const naming = (tensor: string, hidden = false): Place => ({ tensor, stored: hidden ? "1" : undefined });

export const asksStored = (place: Place) => place.stored === "1";

/** At the whole of a tensor, with what other views keep in the place left as it is. */
export function atTensor(place: Place, tensor: string, hidden = false): Place {
  const moved = { ...place };
  for (const key of WITHIN_TENSOR) delete moved[key];
  return { ...moved, ...naming(tensor, hidden) };
}

export function parseHash(hash: string): { links: string[]; place: Place } {
  const query = new URLSearchParams(hash.replace(/^#/, ""));
  const place: Place = {};
  for (const key of KEYS) place[key] = query.get(key) ?? undefined;
  if (place.tensor !== undefined) place.view ??= "tensor";
  if (place.key !== undefined || place.shard !== undefined) place.view ??= "explore";
  const links = query.getAll("model").filter(Boolean);
  if (links.length && place.with?.includes("/") && !links.includes(place.with)) links.push(place.with);
  return { links, place };
}

export function formatHash(link: string | null, place: Place): string {
  const pairs = [["model", link ?? undefined], ...KEYS.map((key) => [key, place[key]])];
  const encode = (text: string) => encodeURIComponent(text.toWellFormed()).replace(/%2F|%3A|%2C/g, decodeURIComponent);
  return `#${pairs.flatMap(([key, value]) => (value === undefined ? [] : `${key}=${encode(value)}`)).join("&")}`;
}
