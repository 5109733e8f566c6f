/** Opening models in tabs, and keeping them open when their files change or the engine dies. */

import { signal } from "@preact/signals";
import type { Listed } from "../engine/calls.gen";
import { call, EngineError, engineEvents, messageOf } from "../engine/client";
import { hasUnsavedEdits } from "./edits";
import { dismiss, notices, notify } from "./notices";
import { type Picked, refreshed } from "./picked";
import { type Place, parseHash } from "./place";
import { held, inTurn, type Move, movesFor } from "./placing";
import { packageIndex, settingsOpen } from "./settings";
import { type Origin, Tab } from "./tab";
import { closeTab, current, record, show, showUnopened, tabs } from "./tabs";

const CHECK_FILES_EVERY_MS = 2000;

/** What the link box holds. */
export const typedLink = signal("");

let failedLink = "";
let placeForNextModel: Place = {}; // from a hash that came before any model

/** Errors of earlier attempts are stale once the user tries something else. */
export function beginOpening(): void {
  performance.mark("open-start");
  notices.value.filter((notice) => notice.severity === "error").forEach(dismiss);
}

export function openTab(origin: Origin, place?: Place, how: "push" | "replace" = "push", compareWith?: Tab): Tab {
  const tab = new Tab(origin, place ?? placeForNextModel);
  const before = current.value;
  placeForNextModel = {};
  tabs.value = [...tabs.value, tab];
  show(tab, how);
  tab.load(origin, compareWith?.stored.value).catch((error) => {
    if (isCancellation(error)) return;
    if (tab.link) keepLink(tab, tab.link);
    closeTab(tab, before);
    const retry = { label: "Try again", run: () => openLink(tab.link ?? "", tab.place.value) };
    const settings = { label: "Settings", run: () => (settingsOpen.value = true) };
    const text = error.failure === "died" ? `${tab.title} could not be opened. ${error.message}` : messageOf(error);
    notify({ severity: "error", text, actions: tab.link ? [retry, settings] : [] });
  });
  return tab;
}

/** In the box, unless the user has begun to type another, and in the address. */
function keepLink(tab: Tab, link: string): void {
  if (["", failedLink].includes(typedLink.value)) typedLink.value = link;
  failedLink = link;
  if (tab === current.value) showUnopened(link, tab.place.value);
}

/** Give a tab the files that Python has found to be its own, or open one for them. */
export async function carryOut(move: Move, place?: Place): Promise<void> {
  const { files, entry, joins, namesake, added } = move;
  const folder = files[0]?.path.split("/")[0];
  const listing = tabs.value.find((open) => !entry && !open.link && open.choice.value?.place === folder);
  const [known = listing, ...merged] = joins;
  const tab = known ?? openTab({ files, entry }, place ?? namesake?.place.value, "push", namesake);
  if (known) {
    show(known);
    const origin = { files: known.stale.value ? await refreshed(files) : files, entry };
    if (!(await reload(known, origin, move.note ?? undefined))) return;
    for (const other of merged.filter((open) => !hasUnsavedEdits(open))) closeTab(other);
  } else if (namesake || move.note) {
    await tab.settled;
    const another = "This is another file than the one of the same name that was open, so it has its own tab.";
    if (namesake) tellChanges(tab, another);
    else tab.notice.value = { severity: "info", text: move.note ?? "" };
  }
  if (!added.length) return;
  const undo = { label: "Undo", run: () => inTurn(() => takeOut(tab, added)) };
  tab.notice.value = { severity: "info", text: move.note ?? "", actions: [undo] };
}

/** Files that turn out to be another model's wait for it. */
async function takeOut(tab: Tab, files: Picked[]): Promise<void> {
  const names = files.map(({ file }) => file.name).join(", ");
  const rest = tab.files.filter((picked) => !files.some(({ file }) => file === picked.file));
  await reload(tab, { files: rest, entry: tab.model.value?.path ?? null }, `Took out ${names}.`);
  held.value = [
    ...held.value,
    { files, note: `Waiting for their weights: ${names}.`, template: null, suits_any: false },
  ];
}

function tellChanges(tab: Tab, opening: string): void {
  const changes = tab.stored.value?.changes;
  const text = changes?.length ? `${changes.join(". ")}.` : "Nothing changed in the header.";
  tab.notice.value = changes ? { severity: "info", text: `${opening} ${text}` } : null;
}

const isCancellation = (error: unknown) => error instanceof EngineError && error.failure === "cancelled";

const tabFor = (link: string) => tabs.value.find((tab) => tab.link === link || tab.model.value?.link === link);

export function openLink(link: string, place?: Place): void {
  beginOpening();
  if (typedLink.value.trim() === link) typedLink.value = "";
  const known = tabFor(link);
  if (!known) {
    const tab = openTab({ link }, place);
    tab.settled.then(() => yieldToTwin(tab));
    return;
  }
  show(known);
  if (!known.progress.value) reload(known);
}

/** Several links lead to one model: its repo's, and that of each shard. */
function yieldToTwin(tab: Tab): void {
  const link = tab.model.value?.first_link;
  const twin = link && tabs.value.find((other) => other !== tab && other.model.value?.first_link === link);
  if (!twin) return;
  closeTab(tab, twin);
  reload(twin);
}

/** Open one of the models that a tab offers, or show it if it is open. The list stays, for the next. */
export function choose(tab: Tab, model: Pick<Listed, "link" | "path">): void {
  const known = model.link && tabFor(model.link);
  if (known) {
    show(known);
  } else if (model.link) {
    openLink(model.link, tab.place.value);
  } else {
    beginOpening();
    inTurn(async () => {
      for (const move of await movesFor({ files: tab.files, is_folder: true, entry: model.path })) {
        if (move.is_unchanged && move.joins[0]) show(move.joins[0]);
        else await carryOut(move, tab.place.value);
      }
    });
  }
}

/** Read a tab's files again, keep its view, and say what changed. False if that failed. */
export async function reload(tab: Tab, given?: Origin, note = "Reloaded."): Promise<boolean> {
  const wasComplete = tab.model.value?.is_complete ?? true;
  try {
    await tab.load(given ?? (await afresh(tab.origin.value)));
  } catch (error) {
    if (!isCancellation(error)) fail(tab, error, () => reload(tab));
    return false;
  }
  tellChanges(tab, !wasComplete && tab.model.value?.is_complete ? "The model is whole now." : note);
  return true;
}

/** A folder that no longer holds the file that was open is opened as a folder. `FILE+NAME` is a part of FILE. */
async function afresh(origin: Origin): Promise<Origin> {
  if ("link" in origin) return origin;
  const files = await refreshed(origin.files);
  const holdsEntry = ({ path }: Picked) => path === origin.entry || origin.entry?.startsWith(`${path}+`);
  return { files, entry: files.some(holdsEntry) ? origin.entry : null };
}

/** The tab stays, with its link and the user's edits. */
function fail(tab: Tab, error: unknown, retry?: () => void): void {
  const actions = retry && (tab.link || !tab.model.value) ? [{ label: "Try again", run: retry }] : [];
  tab.notice.value = { severity: "error", text: messageOf(error), actions };
}

export async function upgradeGguf(tab: Tab): Promise<void> {
  tab.progress.value = { doing: "Loading the newest gguf release", fraction: null };
  try {
    const version = await call("upgrade_gguf", { index: packageIndex.value });
    await tab.load();
    const outcome = tab.model.value?.has_unknown_type
      ? "It cannot decode every type either."
      : "It decodes the new types.";
    tab.notice.value = { severity: "info", text: `Loaded gguf ${version}. ${outcome}` };
  } catch (error) {
    tab.progress.value = null;
    if (!isCancellation(error)) fail(tab, error);
  }
}

/** Make the page match the address bar: on arrival, on Back and Forward, and when a script changes the hash. */
function followAddress(): void {
  const { links, place } = parseHash(location.hash);
  const visited = tabs.value.find((tab) => tab.key === history.state?.tab);
  if (!visited && links.some((link) => !tabFor(link))) beginOpening();
  const named = visited ? [] : links.map((link) => tabFor(link) ?? openTab({ link }, place, "replace"));
  const atStart = history.state?.tab === null;
  const tab = visited ?? named[0] ?? (atStart ? null : (current.value ?? tabs.value.at(-1) ?? null));
  current.value = tab;
  if (tab) {
    const ofClosedTab = history.state?.tab && !visited && !links.length;
    tab.arriveAt(ofClosedTab ? tab.place.value : place);
    record("replace");
  } else {
    placeForNextModel = place;
    history.replaceState(location.hash ? null : { tab: null }, "");
  }
}

function reopenAfterDeath(reason: string): void {
  notify({ severity: "info", text: `Python stopped (${reason}). It is restarted, and the models are reopened.` });
  for (const tab of tabs.value.filter((open) => open.model.value || open.choice.value)) {
    tab.release();
    tab.model.value = null;
    const reopen = (): Promise<unknown> =>
      tab
        .load()
        .catch((error) =>
          error.failure === "died" ? reopen() : isCancellation(error) || fail(tab, error, () => reload(tab)),
        );
    reopen();
  }
}

async function watchFiles(): Promise<void> {
  const tab = current.value;
  const model = tab?.model.value;
  if (model?.local && !tab?.stale.value && !document.hidden) await call("verify", { model: model.id }).catch(() => {});
  setTimeout(watchFiles, CHECK_FILES_EVERY_MS);
}

export function startFollowing(): void {
  engineEvents.lost = reopenAfterDeath;
  engineEvents.changed = (model, message) => {
    const tab = tabs.value.find((open) => [open.model.value?.id, open.stored.value?.id].includes(model));
    if (tab) tab.stale.value = message;
  };
  addEventListener("beforeunload", (event) => tabs.value.some((tab) => hasUnsavedEdits(tab)) && event.preventDefault());
  addEventListener("popstate", followAddress);
  followAddress();
  watchFiles();
}
