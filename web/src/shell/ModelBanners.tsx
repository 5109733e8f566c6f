/** What is wrong with the open model, and what would complete it. */

import type { Finding, ModelInfo } from "../engine/calls.gen";
import { editingOf } from "../state/edits";
import type { Action } from "../state/notices";
import { beginOpening, reload, upgradeGguf } from "../state/opening";
import { pickFiles } from "../state/receiving";
import type { Tab } from "../state/tab";
import { Banner, Waiting } from "../ui/controls";

export function TabNotice({ tab }: { tab: Tab }) {
  const notice = tab.notice.value;
  return (
    notice && (
      <Banner severity={notice.severity} actions={notice.actions} onDismiss={() => (tab.notice.value = null)}>
        {notice.text}
      </Banner>
    )
  );
}

export function ModelBanners({ tab, model }: { tab: Tab; model: ModelInfo }) {
  const dismissed = tab.keep<string[]>("dismissed", []);
  const dismiss = (text: string) => () => {
    dismissed.value = [...dismissed.value, text];
  };
  const progress = tab.progress.value;
  const reloadNow = () => {
    beginOpening();
    reload(tab);
  };
  // A picked file, unlike a dropped one, gives the page no way to read it afresh.
  const again = tab.files.every((picked) => picked.entry)
    ? { label: "Reload", run: reloadNow }
    : { label: "Pick it again", run: pickFiles };

  const actionsFor = ({ code, changes }: Finding): Action[] => {
    if (changes && model.may_edit) return [{ label: "Fix", run: () => editingOf(tab).offer(changes) }];
    if (code === "unknown-type") return [{ label: "Load the newest gguf release", run: () => upgradeGguf(tab) }];
    if (code !== "missing-shard" && code !== "damaged-shard") return [];
    return [tab.link ? { label: "Look again", run: reloadNow } : { label: "Add files", run: pickFiles }];
  };

  return (
    <div class="banners">
      {progress && (
        <div class="banner">
          <Waiting progress={progress} onCancel={() => tab.cancel()} />
        </div>
      )}
      {tab.stale.value && (
        <Banner severity="warning" actions={[again]}>
          {tab.stale.value}
        </Banner>
      )}
      <TabNotice tab={tab} />
      {model.findings
        .filter(({ message }) => !dismissed.value.includes(message))
        .slice(0, 50)
        .map((finding) => (
          <Banner
            key={finding.message}
            severity={finding.severity}
            actions={actionsFor(finding)}
            onDismiss={dismiss(finding.message)}
          >
            {finding.message}
          </Banner>
        ))}
      {model.needs_config && !tab.link && !dismissed.value.includes("config") && (
        <Banner severity="info" actions={[{ label: "Add config.json", run: pickFiles }]} onDismiss={dismiss("config")}>
          A page sees only the files that it is given. Drop this model's config.json too, for its hyperparameters.
        </Banner>
      )}
    </div>
  );
}
