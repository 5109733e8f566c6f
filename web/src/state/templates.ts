/** The chat templates among a tab's pending changes, and templates as files of their own. */

import { save } from "../ui/save";
import { editingOf, editOf } from "./edits";
import type { Tab } from "./tab";

const KEY = "tokenizer.chat_template";

export const templateKey = (variant: string) => (variant === "default" ? KEY : `${KEY}.${variant}`);
export const templateEdit = (variant: string, value: string) => editOf("set", templateKey(variant), { value });

/** By variant. Null for one that has been removed. */
export function editedTemplates(tab: Tab): Map<string, string | null> {
  const own = editingOf(tab).latest.filter(({ name }) => name === KEY || name.startsWith(`${KEY}.`));
  const whole = own.filter(({ action, value }) => action === "remove" || (action === "set" && value !== null));
  return new Map(whole.map(({ name, value }) => [name.slice(KEY.length + 1) || "default", value]));
}

/** Null leaves it to the conversation. */
export const chosenVariant = (tab: Tab) => tab.keep<string | null>("chat.chosen", null);

export function saveTemplate(tab: Tab, variant: string, source: string): void {
  const stem = tab.title.replace(/\.(gguf|safetensors)$/i, "");
  save(new Blob([source]), variant === "default" ? `${stem}.jinja` : `${stem}-${variant}.jinja`);
  editingOf(tab).markSaved(templateEdit(variant, source));
}

/** The variant that a file was saved from. A browser may have numbered it, as in `m-rag (1).jinja`. */
export const variantOfFile = (fileName: string, variants: string[]) =>
  variants.find((name) => fileName.replace(/( ?\(\d+\))?\.\w+$/, "").endsWith(`-${name}`)) ?? "default";
