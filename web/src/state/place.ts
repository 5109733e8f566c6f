/** Where in a model the user is, and its form in the URL hash. */

const KEYS = [
  "view",
  "with",
  "tensor",
  "slice",
  "rows",
  "cols",
  "at",
  "mode",
  "scale",
  "range",
  "as",
  "pane",
  "token",
  "key",
  "shard",
  "ctx",
  "cache",
  "vram",
  "ram",
] as const;

export type Place = Partial<Record<(typeof KEYS)[number], string>>;

export function parseHash(hash: string): { links: string[]; place: Place } {
  const query = new URLSearchParams(hash.replace(/^#/, ""));
  const place: Place = {};
  for (const key of KEYS) place[key] = query.get(key) ?? undefined;
  if (place.tensor !== undefined) place.view ??= "tensor";
  const links = query.getAll("model").filter(Boolean);
  if (links.length && place.with?.includes("/") && !links.includes(place.with)) links.push(place.with);
  return { links, place };
}

export function formatHash(link: string | null, place: Place): string {
  const pairs = [["model", link ?? undefined], ...KEYS.map((key) => [key, place[key]])];
  const encode = (text: string) => encodeURIComponent(text.toWellFormed()).replace(/%2F|%3A|%2C/g, decodeURIComponent);
  return `#${pairs.flatMap(([key, value]) => (value === undefined ? [] : `${key}=${encode(value)}`)).join("&")}`;
}
