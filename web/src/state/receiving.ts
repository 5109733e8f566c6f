/** What to do with files that the user hands over: open them, complete an open model, or reload one. */

import { signal } from "@preact/signals";
import { call, messageOf } from "../engine/client";
import { notify } from "./notices";
import { beginOpening, openNamesake, openTab, reload } from "./opening";
import { baseName, type Handed, isAnotherFile, type Picked } from "./picked";
import { forEngine, type Tab } from "./tab";
import { current, show, tabs } from "./tabs";

/** Names of files that wait their turn. */
export const waiting = signal<string[]>([]);

let queue = Promise.resolve();

export function pickFiles(): void {
  document.querySelector<HTMLInputElement>("#files")?.click();
}

/** One handing at a time, since the next may complete the model that this one opens. */
export async function receive(handing: Handed | Promise<Handed>): Promise<void> {
  beginOpening();
  const complain = (error: unknown) => notify({ severity: "error", text: messageOf(error) });
  try {
    const { loose, folders } = await handing;
    const names = [...loose, ...folders.flatMap((files) => files.slice(0, 1))].map(
      ({ path }) => path.split("/")[0] ?? "",
    );
    waiting.value = [...waiting.value, ...names];
    const take = async () => {
      await Promise.all(candidates().map((tab) => tab.settled));
      for (const files of folders) await receiveFolder(files);
      if (loose.length) await receiveLoose(loose);
    };
    queue = queue.then(take).catch(complain);
    await queue;
    waiting.value = waiting.value.slice(names.length);
  } catch (error) {
    complain(error);
  }
}

/** The current tab first, since that is where the user is looking; then the newest. */
const candidates = () => [current.value, ...tabs.value.toReversed()].filter((tab): tab is Tab => !!tab?.files.length);

const same = (a: string, b: string) => a.toLowerCase() === b.toLowerCase();

/** Whether any of these files is not the one of the same path that a tab has, nor a newer version of it. */
async function differ(tab: Tab, files: Picked[]): Promise<boolean> {
  const used = tab.files.filter(({ path }) => uses(tab, baseName(path)));
  for (const old of used) {
    const fresh = files.find(({ path }) => same(path, old.path));
    if (fresh && (await isAnotherFile(old.file, fresh.file))) return true;
  }
  return false;
}

const uses = (tab: Tab, name: string) => !!tab.model.value?.used.some((used) => same(used, name));
const wants = (tab: Tab, name: string) => !!tab.model.value?.wanted.some((wanted) => same(baseName(wanted), name));

async function receiveFolder(files: Picked[]): Promise<void> {
  const name = files[0]?.path.split("/")[0];
  const listing = candidates().find((tab) => tab.choice.value && tab.choice.value.place === name);
  const known = listing ?? candidates().find((tab) => files.some(({ path }) => path === tab.model.value?.path));
  const origin = { files, entry: known?.model.value?.path ?? null };
  if (!known) openTab(origin);
  else if (await differ(known, files)) openNamesake(known, origin);
  else await showReloaded(known, origin);
}

async function receiveLoose(files: Picked[]): Promise<void> {
  const found = await call("survey", { files: forEngine(files) });
  const owned = new Set(found.filter((item) => item.is_model).flatMap((item) => item.paths));
  const companions = files.filter(({ path }) => !owned.has(path));
  for (const item of found) {
    const own = files.filter(({ path }) => item.paths.includes(path));
    const given = { files: item.is_model ? [...own, ...companions] : own, entry: item.path };
    const names = [...item.paths, ...item.lists];
    const tab = candidates().find((open) => names.some((name) => wants(open, name) || uses(open, name)));
    if (!tab) {
      openTab(given);
      continue;
    }
    const entry = tab.model.value?.path ?? "";
    const placed = given.files.map((picked) => ({ ...picked, path: entry.replace(/[^/]*$/, "") + picked.path }));
    const kept = tab.files.filter((old) => !placed.some(({ path }) => same(path, old.path)));
    const merged = { files: [...kept, ...placed], entry };
    // Another model's weights must not join this one's shards or configuration.
    if (await differ(tab, placed)) openNamesake(tab, item.is_model ? given : merged);
    else await showReloaded(tab, merged);
  }
}

function showReloaded(tab: Tab, origin: { files: Picked[]; entry: string | null }): Promise<void> {
  show(tab);
  return reload(tab, origin);
}
