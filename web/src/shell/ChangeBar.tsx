/** A model's pending changes, and the ways to keep them. */

import { useLayoutEffect, useRef } from "preact/hooks";
import type { ModelInfo, PendingChanges } from "../engine/calls.gen";
import { call, messageOf, type Progress, untilIdle, wasInterrupted } from "../engine/client";
import { ShellChoice, shell } from "../panels/ShellChoice";
import { editingOf, mayDiscardEdits } from "../state/edits";
import { canStream, chooseFolder, download, stream } from "../state/saving";
import type { Tab } from "../state/tab";
import { go } from "../state/tabs";
import { Button, CopyButton, scrollable, Waiting } from "../ui/controls";
import { plural, sizeText } from "../ui/format";
import { useCall } from "../ui/useCall";

export function ChangeBar({ tab, stored }: { tab: Tab; stored: ModelInfo }) {
  const editing = editingOf(tab);
  const [pending, progress, failure] = [editing.pending.value, editing.progress.value, editing.failure.value];
  const showsCommand = tab.keep("changes.command", false);
  const bar = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    // The view starts afresh for the edited model, without the control that had the focus.
    if (document.activeElement === document.body) bar.current?.focus();
  }, [pending]);
  if (!pending && !failure && !editing.canRedo) return null;
  const isLocked = editing.isSaving.value || !!progress;
  const canSave = pending?.is_at_hand || canStream();
  return (
    <section ref={bar} class="changes" aria-label="Pending changes" tabIndex={-1}>
      <div class="toolbar">
        <h2 aria-live="polite">
          {pending ? plural(pending.count, "change") : failure ? "Changes" : "No changes"}
          {(pending || failure) && (editing.isCopied ? ", saved in a copy" : ", not saved")}
        </h2>
        {pending?.model && !failure && <AddedErrors tab={tab} model={pending.model.id} stored={stored.id} />}
        {progress && <Waiting progress={progress} />}
        <span class="spacer" />
        <Button disabled={isLocked || !editing.steps.value.length} onClick={() => editing.undo()}>
          Undo
        </Button>
        <Button disabled={isLocked || !editing.canRedo} onClick={() => editing.redo()}>
          Redo
        </Button>
        <Button disabled={isLocked} onClick={() => mayDiscardEdits(tab, "Discard all") && editing.keep([])}>
          {pending || failure ? "Discard all" : "Close"}
        </Button>
        {pending && canSave && (
          <Button pressed={showsCommand.value} onClick={() => (showsCommand.value = !showsCommand.value)}>
            Command
          </Button>
        )}
        {pending && !failure && canSave && <Save tab={tab} pending={pending} />}
      </div>
      {failure && (
        <p class="failure" role="alert">
          The changes do not apply. {failure}
        </p>
      )}
      {pending && (
        <div class="listed" {...scrollable("The changes")}>
          <ul class="mono">
            {pending.texts.map((text) => (
              <li key={text}>{text}</li>
            ))}
            {pending.count > pending.texts.length && <li>and {pending.count - pending.texts.length} more</li>}
          </ul>
          {pending.notes.map((note) => (
            <p key={note} class="muted">
              {note}
            </p>
          ))}
        </div>
      )}
      {pending && (showsCommand.value || !canSave) && <Command tab={tab} stored={stored} isOnlyWay={!canSave} />}
    </section>
  );
}

function AddedErrors({ tab, model, stored }: { tab: Tab; model: number; stored: number }) {
  const { value: added, progress } = useCall(
    async (options) => {
      await untilIdle(300);
      return call("added_errors", { model, stored }, options);
    },
    [model],
  );
  if (progress || !added?.length) return null;
  return (
    <span role="alert">
      <Button class="plain failure" onClick={() => go(tab, { ...tab.place.value, view: "checks" })}>
        Editing adds {plural(added.length, "error")}
      </Button>
    </span>
  );
}

function Command({ tab, stored, isOnlyWay }: { tab: Tab; stored: ModelInfo; isOnlyWay: boolean }) {
  const editing = editingOf(tab);
  const steps = editing.steps.value;
  const { value: line, error } = useCall(
    (options) => call("edit_command", { stored: stored.id, steps, shell: shell.value }, options),
    [steps, shell.value],
  );
  const current = async () => {
    const args = { stored: stored.id, steps: editing.steps.value, shell: shell.value };
    return (await call("edit_command", args)) ?? "";
  };
  return (
    <div class="command">
      {isOnlyWay && <p class="muted">This browser cannot write a linked model to disk. The command makes the copy.</p>}
      <div {...scrollable("The command")}>
        {line ? <code>{line}</code> : (error ?? (line === null && "No command line can hold these changes."))}
      </div>
      <ShellChoice />
      {line && <CopyButton text={current}>Copy</CopyButton>}
    </div>
  );
}

function Save({ tab, pending }: { tab: Tab; pending: PendingChanges }) {
  const editing = editingOf(tab);
  const saving = tab.keep<{ progress: Progress; abort: AbortController } | null>("changes.saving", null);

  const saveCopy = async (onlyChanged: boolean) => {
    const abort = new AbortController();
    const onProgress = (progress: Progress) => (saving.value = { progress, abort });
    try {
      const folder = pending.is_at_hand ? undefined : await chooseFolder();
      if (folder === null) return;
      editing.isSaving.value = true;
      onProgress({ doing: "Saving", fraction: null });
      const steps = editing.steps.value;
      editing.endTyping();
      editing.catchUp(); // with the last keystrokes
      await editing.inTurn(async () => {
        const { model, files = [] } = editing.pending.value ?? {};
        if (editing.failure.value || !model) throw new Error(editing.failure.value ?? "There is no change.");
        const some = onlyChanged ? files.filter(({ changed }) => changed) : files;
        await (folder
          ? stream(model.id, files, folder, { signal: abort.signal, onProgress })
          : download(model.id, files, onlyChanged));
        editing.copied.value = steps;
        const what = some.length > 1 ? `${some[0]?.name} and ${plural(some.length - 1, "more shard")}` : some[0]?.name;
        const rest = some.length < files.length ? " Give the other shards the same name, beside it." : "";
        const text = folder ? `Saved ${what}.` : `Your browser is saving ${what}.${rest}`;
        tab.notice.value = { severity: "info", text: `${text} ${tab.title} itself is unchanged.` };
      });
    } catch (error) {
      if (!wasInterrupted(error))
        tab.notice.value = { severity: "error", text: `Nothing was saved. ${messageOf(error)}` };
    }
    [editing.isSaving.value, saving.value] = [false, null];
  };

  const running = saving.value;
  if (running) return <Waiting progress={running.progress} onCancel={() => running.abort.abort()} />;
  const { files } = pending;
  const changed = files.filter((file) => file.changed);
  const fetched = files.reduce((sum, file) => sum + file.download, 0);
  return (
    <>
      {pending.is_at_hand && changed.length < files.length && (
        <Button onClick={() => saveCopy(true)}>Save only {plural(changed.length, "changed shard")}</Button>
      )}
      <Button class="primary" onClick={() => saveCopy(false)}>
        Save a copy{fetched > 0 && ` (downloads ${sizeText(fetched)})`}
      </Button>
    </>
  );
}
