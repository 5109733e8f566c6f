/** Which groups of a list are open, so that neither a filter's matches nor the row in the address are hidden. */

import { type Signal, signal, useSignal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import type { RowPlace } from "../../engine/calls.gen";
import type { CallOptions } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { type Reveal, toggled } from "../../ui/List";
import { useCall } from "../../ui/useCall";

interface Outline {
  name: string;
  query: Signal<string>;
  /** The groups that the user has opened or closed while there was no filter. */
  unfiltered: Signal<string[]>;
  /** The member that the address names. */
  chosen: string | undefined;
  find: (chosen: string, query: string, toggled: string[], options: CallOptions) => Promise<RowPlace | null>;
}

function toggle(groups: Signal<string[]>, group: string): void {
  groups.value = toggled(groups.value, group);
}

export function useOutline(tab: Tab, { name, query, unfiltered, chosen, find }: Outline) {
  // Each filter starts with every group open.
  const filtered = useMemo(() => signal<string[]>([]), [unfiltered, query.value]);
  const flipped = query.value.trim() ? filtered : unfiltered;
  const reveal = useSignal<Reveal | null>(null);
  const visit = tab.visit.value;
  const shown = tab.keep<{ chosen?: string; visit?: number }>(`${name}.shown`, {});

  const show = async (member: string, mayClearFilter: boolean, options: CallOptions) => {
    const typed = query.value;
    const within = await find(member, typed, flipped.value, options).catch(() => null); // as with a bad pattern
    const place = within ?? (typed && mayClearFilter ? await find(member, "", unfiltered.value, options) : null);
    if (!place || query.value !== typed) return;
    if (!within) query.value = "";
    if (!place.open) toggle(within ? flipped : unfiltered, place.group);
    reveal.value = { row: place.row, activate: true };
  };
  useCall(
    async (options) => {
      const [moved, arrived] = [shown.value.chosen !== chosen, shown.value.visit !== visit];
      // A filter gives way only to an address that names something new.
      if (chosen !== undefined && (moved || arrived)) await show(chosen, moved && arrived, options);
      if (!options.signal?.aborted) shown.value = { chosen, visit };
    },
    [chosen, visit],
  );

  return {
    toggled: flipped.value,
    reveal,
    onToggle: (row: { group: string }) => toggle(flipped, row.group),
    /** For a member that is chosen in the list itself, and so is in view. */
    markShown: (member: string) => {
      shown.value = { chosen: member, visit };
    },
  };
}
