/** The user's memory, as typed. Every tab shares it, until the page is closed. */

import { type Signal, signal } from "@preact/signals";

export const vram = signal("");
export const ram = signal("");

export function Field({ label, hint, text }: { label: string; hint: string; text: Signal<string> }) {
  return (
    <label class="switch run-field">
      {label}
      <input
        placeholder={hint}
        spellcheck={false}
        value={text.value}
        onInput={(event) => (text.value = event.currentTarget.value)}
      />
    </label>
  );
}

export function MachineFields() {
  return (
    <>
      <Field label="VRAM" hint="as in 24G" text={vram} />
      <Field label="RAM" hint="enough" text={ram} />
    </>
  );
}
