/** Typing one value in place. Python judges it, and its refusal shows here. */

import "./panels.css";
import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Edit } from "../engine/calls.gen";
import { messageOf } from "../engine/client";
import { editingOf } from "../state/edits";
import type { Tab } from "../state/tab";
import { Button } from "../ui/controls";

interface Props {
  tab: Tab;
  label: string;
  text: string;
  edit: (text: string) => Edit;
  onClose: (applied?: Edit) => void;
  /** Fields before the value. */
  children?: ComponentChildren;
}

/** A text box turns a carriage return into a line feed, and cannot show a byte that is not UTF-8. */
const needsEscapes = (text: string) => text.includes("\r") || !text.isWellFormed();

function unescaped(json: string): string {
  const text: unknown = JSON.parse(json);
  if (typeof text !== "string") throw new Error("Keep the quotes around the text.");
  return text;
}

export function EditForm({ tab, label, text, edit, onClose, children }: Props) {
  const isEscaped = needsEscapes(text);
  const typed = useSignal(isEscaped ? JSON.stringify(text) : text);
  const [refusal, isBusy] = [useSignal<string | null>(null), useSignal(false)];
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    form.current?.querySelector<HTMLInputElement>("input, textarea")?.select();
    form.current?.querySelector<HTMLInputElement>("input, textarea")?.focus();
    return () => opener?.focus();
  }, []);

  const apply = async (event: Event) => {
    event.preventDefault();
    isBusy.value = true;
    try {
      const made = edit(isEscaped ? unescaped(typed.value) : typed.value);
      await editingOf(tab).propose([made]);
      onClose(made);
    } catch (error) {
      refusal.value = messageOf(error);
    }
    isBusy.value = false;
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const wantsALine = event.shiftKey || (typed.value.includes("\n") && !event.ctrlKey && !event.metaKey);
    if (event.key === "Enter" && !wantsALine && !event.isComposing) apply(event);
  };
  return (
    <form ref={form} class="edit-form" onSubmit={apply} onKeyDown={({ key }) => key === "Escape" && onClose()}>
      {children}
      <textarea
        class="mono"
        aria-label={label}
        placeholder={label}
        rows={1}
        spellcheck={false}
        value={typed.value}
        onInput={(event) => (typed.value = event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      {refusal.value && (
        <p class="failure" role="alert">
          {refusal.value}
        </p>
      )}
      <span class="muted spacer">{isEscaped && "As a string of JSON, with escapes."}</span>
      <Button onClick={() => onClose()}>Cancel</Button>
      <button type="submit" class="primary" disabled={isBusy.value}>
        Apply
      </button>
    </form>
  );
}
