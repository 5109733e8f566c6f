/** Taking the files that the user hands over: models and their pieces, chat templates, and dumps. */

import { signal } from "@preact/signals";
import { call } from "../engine/client";
import { editingOf, mayDiscardEdits } from "./edits";
import { beginOpening, carryOut } from "./opening";
import { fromInput, type Handed } from "./picked";
import { held, type InMemory, inTurn, letGo, movesFor } from "./placing";
import type { Tab } from "./tab";
import { current, go } from "./tabs";
import { chosenVariant, templateEdit, variantOfFile } from "./templates";
import { showsTrace, takeDump } from "./tracing";

/** Names of files that wait their turn. */
export const waiting = signal<string[]>([]);

export function pickFiles(): void {
  document.querySelector<HTMLInputElement>("#files")?.click();
}

export async function receive(handing: Handed | Promise<Handed>): Promise<void> {
  beginOpening();
  const turn = inTurn(async () => {
    const { loose, folders } = await handing;
    const tab = current.value;
    if (tab && showsTrace(tab) && (await takeDump(tab, { loose, folders }, true))) return;
    const drops = [
      ...folders.map((files) => ({ files, is_folder: true })),
      ...(loose.length ? [{ files: loose }] : []),
    ];
    for (const drop of drops) {
      for (const move of await movesFor(drop)) await carryOut(move);
    }
    await loadHeldTemplates(loose.map(({ path }) => path));
  });
  const { loose, folders } = await Promise.resolve(handing).catch(() => ({ loose: [], folders: [] }));
  const names = [...loose, ...folders.flatMap((files) => files.slice(0, 1))].map(
    ({ path }) => path.split("/")[0] ?? "",
  );
  waiting.value = [...waiting.value, ...names];
  await turn;
  waiting.value = waiting.value.filter((name) => !names.includes(name));
}

const showsTemplate = ({ place }: Tab) => place.value.view === "tokenizer" && place.value.pane === "chat";

/** A checkpoint's own template file may be meant for weights that are yet to come, so it needs more of a sign. */
async function loadHeldTemplates(justDropped: string[]): Promise<void> {
  const tab = current.value;
  const templates = held.value.filter(({ template }) => template !== null);
  if (!tab || !templates.length) return;
  await tab.settled;
  const isMeant = ({ suits_any, files }: InMemory) =>
    suits_any || (files.some(({ path }) => justDropped.includes(path)) && (showsTemplate(tab) || !takesFiles(tab)));
  for (const item of templates.filter(isMeant)) await loadTemplate(tab, item);
}

async function loadTemplate(tab: Tab, item: InMemory): Promise<void> {
  const model = tab.model.value;
  const name = item.files[0]?.file.name ?? "";
  if (!model?.may_tokenize || item.template === null) return;
  const own = await call("chat_templates", { model: model.id }).catch(() => []);
  const variants = own.map((template) => template.name);
  const variant = variantOfFile(name, variants);
  letGo(item);
  const [editing, edit] = [editingOf(tab), templateEdit(variant, item.template)];
  // In a GGUF it is a change like any other, which Undo takes back. Elsewhere it takes the place of the last.
  if (!model.may_edit) editing.markSaved(edit);
  if (!model.may_edit && !mayDiscardEdits(tab, `Load ${name}`, edit.name)) return;
  editing.keep([...editing.steps.value, [edit]]);
  chosenVariant(tab).value = variants.some((other) => other !== "default") ? variant : null;
  tab.notice.value = { severity: "info", text: `Loaded ${name} as the chat template. The model's file is unchanged.` };
  if (!showsTemplate(tab)) go(tab, { ...tab.place.value, view: "tokenizer", pane: "chat" });
}

const takesFiles = (tab: Tab) => !tab.link && !!tab.model.value?.is_checkpoint;

export const canUse = (tab: Tab, item: InMemory) =>
  item.template === null ? takesFiles(tab) : !!tab.model.value?.may_tokenize;

/** On the user's word, whatever the files say. */
export function giveTo(tab: Tab, item: InMemory): void {
  inTurn(async () => {
    if (item.suits_any || !takesFiles(tab)) return loadTemplate(tab, item);
    letGo(item);
    for (const move of await movesFor({ files: item.files, into: tab.model.value?.id })) await carryOut(move);
  });
}

export function takeFiles(input: HTMLInputElement): void {
  if (input.files?.length) receive(fromInput([...input.files]));
  input.value = ""; // so that picking the same file again is a change
}
