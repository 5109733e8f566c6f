/** What to do with files that the user hands over: open them, complete an open model, or reload one. */

import { signal } from "@preact/signals";
import type { Found } from "../engine/calls.gen";
import { call, messageOf } from "../engine/client";
import { notify } from "./notices";
import { beginOpening, openTab, reload } from "./opening";
import { baseName, type Handed, isReadable, type Picked } from "./picked";
import { forEngine, type Tab } from "./tab";
import { current, show, tabs } from "./tabs";

/** Names of files that wait for the engine to say what they are. */
export const waiting = signal<string[]>([]);

export function pickFiles(): void {
  document.querySelector<HTMLInputElement>("#files")?.click();
}

export async function receive(handing: Handed | Promise<Handed>): Promise<void> {
  beginOpening();
  try {
    const { loose, folders } = await handing;
    for (const files of folders) await receiveFolder(files);
    if (loose.length) await receiveLoose(loose);
  } catch (error) {
    notify({ severity: "error", text: messageOf(error) });
  }
}

async function survey(files: Picked[]): Promise<Found[]> {
  waiting.value = files.map(({ path }) => path);
  try {
    return await call("survey", { files: forEngine(files) });
  } finally {
    waiting.value = [];
  }
}

/** The current tab first, since that is where the user is looking. */
const candidates = () => [current.value, ...tabs.value].filter((tab): tab is Tab => !!tab?.files.length);

const same = (a: string, b: string) => a.toLowerCase() === b.toLowerCase();

async function receiveFolder(files: Picked[]): Promise<void> {
  const known = candidates().find((tab) => files.some(({ path }) => path === tab.model.value?.path));
  if (known) await replace(known, files, files);
  else openTab({ files, entry: null });
}

async function receiveLoose(files: Picked[]): Promise<void> {
  const found = await survey(files);
  const owned = new Set(found.filter((item) => item.is_model).flatMap((item) => item.paths));
  const companions = files.filter(({ path }) => !owned.has(path));
  const additions = new Map<Tab, Picked[]>();
  for (const item of found) {
    const own = files.filter(({ path }) => item.paths.includes(path));
    const given = item.is_model ? [...own, ...companions] : own;
    const tab = candidates().find((open) => item.paths.some((path) => belongsTo(open, path)));
    if (tab) additions.set(tab, [...(additions.get(tab) ?? []), ...given]);
    else openTab({ files: given, entry: item.path });
  }
  for (const [tab, given] of additions) {
    const folder = tab.model.value?.path.replace(/[^/]*$/, "") ?? "";
    const placed = given.map((picked) => ({ ...picked, path: folder + picked.path }));
    const kept = tab.files.filter((old) => !placed.some(({ path }) => same(path, old.path)));
    await replace(tab, [...kept, ...placed], given);
  }
}

/** Whether a tab's model lacks a file of this name, or already uses one. */
function belongsTo(tab: Tab, name: string): boolean {
  const model = tab.model.value;
  return !!model && [...model.wanted, ...model.used].some((other) => same(baseName(other), name));
}

async function replace(tab: Tab, files: Picked[], given: Picked[]): Promise<void> {
  const before = tab.origin.value;
  const entry = tab.model.value?.path ?? null;
  const old = tab.files.find(({ path }) => path === entry);
  const fresh = files.find(({ path }) => same(path, entry ?? ""));
  // If the old file can still be read, it was not overwritten: this is another file with the same name.
  const differs =
    old && fresh && (old.file.size !== fresh.file.size || old.file.lastModified !== fresh.file.lastModified);
  const another = differs && (await isReadable(old.file));
  const keepBoth = {
    label: "Open the earlier file too",
    run: () => {
      beginOpening();
      openTab(before, tab.place.value);
    },
  };
  show(tab);
  // Another model must not inherit the configuration or shards of the first.
  const alone = given.find(({ file }) => file === fresh?.file)?.path ?? null;
  await (another ? reload(tab, { files: given, entry: alone }, [keepBoth]) : reload(tab, { files, entry }));
}
