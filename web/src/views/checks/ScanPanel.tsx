/** The checks that read the weights: how to start them, and what a full scan adds. */

import "./scan.css";
import type { ModelInfo, ScanOutcome } from "../../engine/calls.gen";
import { call, messageOf } from "../../engine/client";
import { costText, ScanButtons, useScanCosts } from "../../panels/ScanButtons";
import { notify } from "../../state/notices";
import { scanningOf } from "../../state/scan";
import type { Tab } from "../../state/tab";
import { Button, CopyButton, Waiting } from "../../ui/controls";
import { save } from "../../ui/save";
import { ScanPicture } from "./ScanPicture";

export function ScanPanel({ tab, model }: { tab: Tab; model: ModelInfo }) {
  const scanning = scanningOf(model);
  const [progress, outcome, failure] = [scanning.progress.value, scanning.outcome.value, scanning.failure.value];
  return (
    <aside class="scan" aria-label="Weights scan">
      <div class="toolbar">
        <h2>Weights</h2>
        {progress ? (
          <Waiting progress={progress} onCancel={() => scanning.cancel()} />
        ) : (
          <span class="muted" role="status">
            {outcome?.summary ?? "Not read yet"}
          </span>
        )}
      </div>
      <div class="scan-body">
        <Starters model={model} />
        {failure && (
          <p class="failure" role="alert">
            {failure}
          </p>
        )}
        {!progress &&
          outcome?.stacks.map((title, index) => (
            <ScanPicture key={title} tab={tab} model={model.id} title={title} stack={index} />
          ))}
        {outcome?.has_hashes && <Hashes model={model} outcome={outcome} />}
      </div>
    </aside>
  );
}

function Starters({ model }: { model: ModelInfo }) {
  const [scanning, costs] = [scanningOf(model), useScanCosts(model)];
  if (!costs) return null;
  const busy = scanning.progress.value !== null;
  return (
    <>
      <section>
        <p class="muted">Look for NaN, infinities, zeroed stretches, and rows or layers of an outlying size.</p>
        <div class="scan-row">
          <ScanButtons model={model} />
        </div>
      </section>
      <section>
        <p class="muted">
          A full scan is slower. It adds each tensor's statistics, and SHA-256 hashes to compare with the Hub's.
        </p>
        <form
          class="scan-row"
          onSubmit={(event) => {
            event.preventDefault();
            scanning.run("full");
          }}
        >
          <button type="submit" disabled={busy}>
            Full scan{costText(model, costs.files)}
          </button>
          <input
            type="text"
            aria-label="Source on the Hub"
            placeholder="Its source, as owner/repo (optional)"
            spellcheck={false}
            value={scanning.source.value}
            onInput={(event) => (scanning.source.value = event.currentTarget.value)}
          />
        </form>
      </section>
    </>
  );
}

function Hashes({ model, outcome }: { model: ModelInfo; outcome: ScanOutcome }) {
  const manifest = () => call("scan_hashes", { model: model.id });
  const download = () =>
    manifest().then(
      (text) => save(new Blob([text]), `${model.name}.manifest`),
      (error) => notify({ severity: "error", text: messageOf(error) }),
    );
  return (
    <section aria-label="SHA-256">
      <div class="scan-row">
        <h3>SHA-256</h3>
        <span class="spacer" />
        <CopyButton text={manifest}>Copy tensor hashes</CopyButton>
        <Button onClick={download}>Save for llama-gguf-hash</Button>
      </div>
      {outcome.files.map(({ name, sha256 }) => (
        <p key={name}>
          <span class="muted">{name}</span>
          <br />
          <code>{sha256}</code>
        </p>
      ))}
    </section>
  );
}
