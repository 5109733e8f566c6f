/** Opening models in tabs, and keeping them open when their files change or the engine dies. */

import type { Listed } from "../engine/calls.gen";
import { call, EngineError, engineEvents, messageOf } from "../engine/client";
import { dismiss, type Notice, notices, notify } from "./notices";
import { refreshed } from "./picked";
import { type Place, parseHash } from "./place";
import { packageIndex, settingsOpen } from "./settings";
import { type Origin, Tab } from "./tab";
import { closeTab, current, record, show, tabs } from "./tabs";

const CHECK_FILES_EVERY_MS = 2000;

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
  tab.load(origin, compareWith?.model.value).catch((error) => {
    if (isCancellation(error)) return;
    closeTab(tab, before);
    const retry = { label: "Try again", run: () => openLink(tab.link ?? "", tab.place.value) };
    const settings = { label: "Settings", run: () => (settingsOpen.value = true) };
    const text = error.failure === "died" ? `${tab.title} could not be opened. ${error.message}` : messageOf(error);
    notify({ severity: "error", text, actions: tab.link ? [retry, settings] : [] });
  });
  return tab;
}

/** Open another file of the same name beside the first, at the same place. */
export async function openNamesake(first: Tab, origin: Origin): Promise<void> {
  const tab = openTab(origin, first.place.value, "push", first);
  await tab.settled;
  tellChanges(tab, "This is another file than the one of the same name that was open, so it has its own tab.");
}

function tellChanges(tab: Tab, opening: string): void {
  const changes = tab.model.value?.changes;
  const text = changes?.length ? `${changes.join(". ")}.` : "Nothing changed in the header.";
  tab.notice.value = changes ? { severity: "info", text: `${opening} ${text}` } : null;
}

const isCancellation = (error: unknown) => error instanceof EngineError && error.failure === "cancelled";

const tabFor = (link: string) => tabs.value.find((tab) => tab.link === link || tab.model.value?.link === link);

export function openLink(link: string, place?: Place): void {
  beginOpening();
  const known = tabFor(link);
  if (!known) {
    openTab({ link }, place);
    return;
  }
  show(known);
  reload(known);
}

/** Open one of the models that a tab offers. The list stays, for the next. */
export function choose(tab: Tab, model: Listed): void {
  if (model.link) {
    openLink(model.link, tab.place.value);
  } else {
    beginOpening();
    openTab({ files: tab.files, entry: model.path }, tab.place.value);
  }
}

/** Read a tab's files again, keep its view, and say what changed. */
export async function reload(tab: Tab, given?: Origin): Promise<void> {
  try {
    await tab.load(given ?? (await afresh(tab.origin.value)));
    tellChanges(tab, "Reloaded.");
  } catch (error) {
    if (!isCancellation(error)) fail(tab, error);
  }
}

/** A folder that no longer holds the file that was open is opened as a folder. */
async function afresh(origin: Origin): Promise<Origin> {
  if ("link" in origin) return origin;
  const files = await refreshed(origin.files);
  return { files, entry: files.some(({ path }) => path === origin.entry) ? origin.entry : null };
}

function fail(tab: Tab, error: unknown): void {
  const notice: Notice = { severity: "error", text: messageOf(error) };
  if (tab.model.value) {
    tab.notice.value = notice;
  } else {
    closeTab(tab);
    notify(notice);
  }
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
      tab.load().catch((error) => (error.failure === "died" ? reopen() : isCancellation(error) || fail(tab, error)));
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
    const tab = tabs.value.find((open) => open.model.value?.id === model);
    if (tab) tab.stale.value = message;
  };
  addEventListener("popstate", followAddress);
  followAddress();
  watchFiles();
}
