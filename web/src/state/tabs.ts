/** The open tabs, and moving among them and their views with the URL and history in step. */

import { signal } from "@preact/signals";
import type { ModelInfo } from "../engine/calls.gen";
import { mayDiscardEdits } from "./edits";
import { formatHash, type Place } from "./place";
import type { Tab } from "./tab";

export const tabs = signal<Tab[]>([]);
export const current = signal<Tab | null>(null); // null on the Start page

/** Checkpoints are often all called model.safetensors. */
export function titleOf(tab: Tab): string {
  const number = tabs.value.filter(({ title }) => title === tab.title).indexOf(tab) + 1;
  return number > 1 ? `${tab.title} (${number})` : tab.title;
}

/** As on its tab. */
export function nameOf(model: ModelInfo): string {
  const tab = tabs.value.find((open) => open.model.value === model);
  return tab ? titleOf(tab) : model.name;
}

/** How the URL hash names another tab. */
export const addressOf = (tab: Tab) => tab.link ?? titleOf(tab);

/** By its address, or else by the name on its tab or that of its file. */
export function tabNamed(name: string | undefined, among: Tab[]): Tab | undefined {
  const wanted = name?.toLowerCase();
  const file = (tab: Tab) =>
    tab.link
      ?.replace(/[?#].*|\/+$/g, "")
      .split("/")
      .at(-1) ?? "";
  const spellings = [wanted, wanted && encodeURIComponent(wanted.toWellFormed()).toLowerCase()];
  return (
    among.find((tab) => addressOf(tab) === name) ??
    among.find((tab) => titleOf(tab).toLowerCase() === wanted) ??
    among.find((tab) => tab.link && spellings.includes(file(tab).toLowerCase()))
  );
}

/** In the order of their tabs. */
export const openModels = () => tabs.value.flatMap((tab) => tab.model.value ?? []);

export function record(how: "push" | "replace"): void {
  const tab = current.value;
  const hash = tab ? formatHash(tab.link, tab.place.value) : "#";
  const url = location.pathname + location.search + (hash === "#" ? "" : hash);
  const state = { tab: tab?.key ?? null };
  const same = history.state?.tab === state.tab && new URL(url, location.href).href === location.href;
  history[how === "push" && !same ? "pushState" : "replaceState"](state, "", url);
  // A Space shows the page in a frame, and puts this in the address bar. A local file's tensor names stay here.
  if (parent !== window) parent.postMessage({ hash: tab?.link ? hash : "" }, "https://huggingface.co");
}

export function show(tab: Tab | null, how: "push" | "replace" = "push"): void {
  current.value = tab;
  record(how);
}

/** The Start page, under the address of a link that did not open. */
export function showUnopened(link: string, place: Place): void {
  current.value = null;
  history.replaceState({ tab: null }, "", formatHash(link, place));
}

/** Go somewhere else in a tab. Small adjustments replace the history entry, so that Back skips them. */
export function go(tab: Tab, place: Place, how: "push" | "replace" = "push"): void {
  if (how === "push") tab.arriveAt(place);
  else tab.place.value = place;
  if (tab === current.value) record(how);
}

export function closeTab(tab: Tab, fallback?: Tab | null): void {
  if (!mayDiscardEdits(tab, "Close it")) return;
  const at = tabs.value.indexOf(tab);
  tab.cancel();
  tab.release();
  tabs.value = tabs.value.filter((other) => other !== tab);
  const next = fallback && tabs.value.includes(fallback) ? fallback : (tabs.value[at] ?? tabs.value[at - 1]);
  if (current.value === tab) show(next ?? null, "replace");
}
