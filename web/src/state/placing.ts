/** Asking Python where dropped files belong, and holding those whose model has not come yet. */

import { signal } from "@preact/signals";
import type { Aside, PlacedFile, TabPlan } from "../engine/calls.gen";
import { call, messageOf } from "../engine/client";
import { notify } from "./notices";
import { type Picked, withFreshSnapshot } from "./picked";
import type { Tab } from "./tab";
import { current, tabs } from "./tabs";

export interface InMemory extends Omit<Aside, "files"> {
  files: Picked[];
}

/** The files that a tab should have. */
export interface Move extends Omit<TabPlan, "files" | "joins" | "namesake" | "added"> {
  files: Picked[];
  joins: Tab[];
  namesake?: Tab;
  added: Picked[];
}

interface Drop {
  files: Picked[];
  is_folder?: boolean;
  entry?: string;
  into?: number;
}

export const held = signal<InMemory[]>([]);

export function letGo(item: InMemory): void {
  held.value = held.value.filter((other) => other !== item);
}

/** The current tab first, since that is where the user is looking; then the newest. */
const tabsWithFiles = () =>
  [...new Set([current.value, ...tabs.value.toReversed()])].filter((tab): tab is Tab => !!tab?.files.length);

let queue = Promise.resolve();

/** One drop at a time, since the next may complete the model that this one opens. */
export function inTurn(work: () => Promise<void>): Promise<void> {
  queue = queue.then(work).catch((error) => notify({ severity: "error", text: messageOf(error) }));
  return queue;
}

export async function movesFor({ files, is_folder = false, entry, into }: Drop): Promise<Move[]> {
  await Promise.all(tabsWithFiles().map((tab) => tab.settled));
  const waiting = await Promise.all(held.value.map((item) => Promise.all(item.files.map(withFreshSnapshot))));
  const all: Picked[] = [];
  const numbered = (some: Picked[]) =>
    some.map((picked) => ({ id: all.push(picked) - 1, path: picked.path, file: picked.file }));
  const open = tabsWithFiles().flatMap((tab) => (tab.stored.value ? { tab, model: tab.stored.value.id } : []));
  const plan = await call("survey", {
    drop: { files: numbered(files), is_folder, entry: entry ?? null, into: into ?? null },
    tabs: open.map(({ tab, model }) => ({ model, is_current: tab === current.value, files: numbered(tab.files) })),
    waiting: waiting.map(numbered),
  });

  const fileAt = ({ id, path }: PlacedFile): Picked => {
    const picked = all[id] as Picked;
    return path === picked.path ? picked : { ...picked, path, root: undefined };
  };
  const tabOf = (id: number | null) => open.find(({ tab, model }) => model === id && tabs.value.includes(tab))?.tab;
  held.value = plan.waiting.map((aside) => ({ ...aside, files: aside.files.map(fileAt) }));
  for (const text of plan.errors) notify({ severity: "error", text });
  return plan.placements.map((placement) => ({
    ...placement,
    files: placement.files.map(fileAt),
    joins: placement.joins.flatMap((model) => tabOf(model) ?? []),
    namesake: tabOf(placement.namesake),
    added: placement.added.flatMap((id) => all[id] ?? []),
  }));
}
