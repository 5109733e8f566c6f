/** The user's edits of a model's chat templates. None is discarded without a question, unless it has been saved. */

import { save } from "../ui/save";
import type { Tab } from "./tab";

type Sources = Map<string, string>; // by variant

export const editsOf = (tab: Tab) => tab.keep<Sources>("chat.edits", new Map());
/** Null leaves it to the conversation. */
export const chosenVariant = (tab: Tab) => tab.keep<string | null>("chat.chosen", null);
const textsOnDisk = (tab: Tab) => tab.keep<string[]>("chat.saved", []);

export function markSaved(tab: Tab, source: string): void {
  textsOnDisk(tab).value = [...textsOnDisk(tab).value, source];
}

/** In one variant, or in any. */
export const hasUnsavedEdits = (tab: Tab, variant?: string) =>
  [...editsOf(tab).value].some(
    ([name, source]) => name === (variant ?? name) && source && !textsOnDisk(tab).value.includes(source),
  );

/** Asks, if there is anything to lose. `doing` is as in "Close it". */
export const mayDiscardEdits = (tab: Tab, doing: string, variant?: string) =>
  !hasUnsavedEdits(tab, variant) ||
  confirm(`Your edits to the chat template of ${tab.title} are not saved. ${doing} and lose them?`);

export function saveTemplate(tab: Tab, variant: string, source: string): void {
  const stem = tab.title.replace(/\.(gguf|safetensors)$/i, "");
  save(new Blob([source]), variant === "default" ? `${stem}.jinja` : `${stem}-${variant}.jinja`);
  markSaved(tab, source);
}

/** The variant that a file was saved from. A browser may have numbered it, as in `m-rag (1).jinja`. */
export const variantOfFile = (fileName: string, variants: string[]) =>
  variants.find((name) => fileName.replace(/( ?\(\d+\))?\.\w+$/, "").endsWith(`-${name}`)) ?? "default";
