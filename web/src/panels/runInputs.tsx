/** What the user typed for the estimate. It is in the address, and outlives a visit to a view that leaves it out. */

import "./panels.css";
import { effect, type Signal, signal } from "@preact/signals";
import { useLayoutEffect } from "preact/hooks";
import type { Tab } from "../state/tab";
import { current, go, tabs } from "../state/tabs";

const KEYS = ["ctx", "cache", "vram", "ram"] as const;
type Key = (typeof KEYS)[number];

const machine: Partial<Record<Key, Signal<string>>> = { vram: signal(""), ram: signal("") }; // shared by all tabs
const remembered = (tab: Tab, key: Key) => machine[key] ?? tab.keep(`run.${key}`, "");
const typed = (tab: Tab, key: Key) => tab.place.value[key] ?? remembered(tab, key).value;

effect(() => {
  const tab = current.value;
  for (const key of KEYS) {
    const text = tab?.place.value[key];
    if (tab && text !== undefined) remembered(tab, key).value = text;
  }
});

export function setInput(tab: Tab, key: Key, text: string): void {
  const sharing = key in machine ? tabs.value.filter((other) => other.place.value[key] !== undefined) : [];
  remembered(tab, key).value = text;
  for (const each of new Set([tab, ...sharing])) go(each, { ...each.place.value, [key]: text || undefined }, "replace");
}

/** Put what is typed in one tab into the address of another, or of the same. */
export function carryInputs(from: Tab, to: Tab): void {
  const differing = KEYS.filter((key) => typed(from, key) && typed(from, key) !== to.place.value[key]);
  for (const key of differing) setInput(to, key, typed(from, key));
}

/** As the engine's calls take them. */
export function useInputs(tab: Tab) {
  useLayoutEffect(() => carryInputs(tab, tab), [tab, tab.visit.value]);
  return {
    context: typed(tab, "ctx"),
    cache_type: typed(tab, "cache"),
    vram: typed(tab, "vram"),
    ram: typed(tab, "ram"),
  };
}

export function Field({ tab, name, label, hint }: { tab: Tab; name: Key; label: string; hint: string }) {
  return (
    <label class="switch run-field">
      {label}
      <input
        placeholder={hint}
        spellcheck={false}
        value={typed(tab, name)}
        onInput={(event) => setInput(tab, name, event.currentTarget.value)}
      />
    </label>
  );
}

export function MachineFields({ tab }: { tab: Tab }) {
  return (
    <>
      <Field tab={tab} name="vram" label="VRAM" hint="as in 24G" />
      <Field tab={tab} name="ram" label="RAM" hint="enough" />
    </>
  );
}
