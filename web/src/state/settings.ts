/** The two addresses are remembered in this browser. The token is not: it lives until the page is closed. */

import { type Signal, signal } from "@preact/signals";

function remembered(key: string): Signal<string> {
  const setting = signal("");
  try {
    setting.value = localStorage.getItem(key) ?? "";
    setting.subscribe((value) => (value ? localStorage.setItem(key, value) : localStorage.removeItem(key)));
  } catch {
    // Storage is forbidden in some frames; the setting then lasts for this visit.
  }
  return setting;
}

export const hubAddress = remembered("ggufscope.hub");
export const packageIndex = remembered("ggufscope.index");
export const token = signal("");
export const settingsOpen = signal(false);
