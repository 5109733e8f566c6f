/** Pairing tensors by hand, one at a time or by a pattern. */

import { type Signal, useSignal } from "@preact/signals";
import { useId } from "preact/hooks";
import type { ModelInfo } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Button, Menu } from "../../ui/controls";
import { useCall } from "../../ui/useCall";

export function PairingMenu({ a, b, rules }: { a: ModelInfo; b: ModelInfo; rules: Signal<string[]> }) {
  const [inA, inB] = [useSignal(""), useSignal("")];
  const add = (event: Event) => {
    event.preventDefault();
    rules.value = [...new Set([...rules.value, `${inA.value.trim()}=${inB.value.trim()}`])];
    inA.value = inB.value = "";
  };
  return (
    <Menu label={rules.value.length ? `Paired by hand (${rules.value.length})` : "Pair by hand"}>
      <form class="pairing" onSubmit={add}>
        <p class="muted">
          Name a tensor of each. A * stands for the same text on both sides, as in blk.*.attn_q.weight.
        </p>
        <NameBox label="Tensor of A" model={a.id} text={inA} />
        <NameBox label="Tensor of B" model={b.id} text={inB} />
        <button type="submit" class="primary">
          Pair them
        </button>
        {rules.value.map((rule) => (
          <p key={rule} class="rule">
            <code>{rule.replace("=", " = ")}</code>
            <Button
              class="plain"
              label={`Remove ${rule}`}
              onClick={() => (rules.value = rules.value.filter((r) => r !== rule))}
            >
              ×
            </Button>
          </p>
        ))}
      </form>
    </Menu>
  );
}

export function NameBox({ label, model, text }: { label: string; model: number; text: Signal<string> }) {
  const id = useId();
  const query = text.value;
  const { value: names = [] } = useCall((options) => call("tensor_names", { model, query }, options), [model, query]);
  return (
    <>
      <input
        type="text"
        aria-label={label}
        placeholder={label}
        list={id}
        required
        spellcheck={false}
        autocomplete="off"
        value={query}
        onInput={(event) => (text.value = event.currentTarget.value)}
      />
      <datalist id={id}>
        {names.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </>
  );
}
