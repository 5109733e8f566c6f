/** Saving the region in view. */

import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { theme } from "../../canvas/theme";
import { call, messageOf, type Progress, wasInterrupted } from "../../engine/client";
import { Button, Menu, Waiting } from "../../ui/controls";
import { plural, sizeText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import type { Scope } from "./scope";

const FORMS = [
  ["csv", "Values as CSV"],
  ["npy", "Values as .npy"],
  ["zip", "Raw blocks with their values, as a zip"],
] as const;

function save(blob: Blob, name: string): void {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name.replace(/[^\w.-]+/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The plot's canvases, stacked as they are on screen. */
function snapshot(): Promise<Blob> {
  const layers = [...document.querySelectorAll<HTMLCanvasElement>(".plot > canvas")];
  const { width = 1, height = 1 } = layers.at(-1) ?? {};
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d") as OffscreenCanvasRenderingContext2D;
  context.fillStyle = theme.value.page;
  context.fillRect(0, 0, width, height);
  for (const layer of layers) {
    context.drawImage(
      layer,
      Math.round(layer.offsetLeft * devicePixelRatio),
      Math.round(layer.offsetTop * devicePixelRatio),
    );
  }
  return canvas.convertToBlob();
}

export function ExportMenu({ scope }: { scope: Scope }) {
  return (
    <Menu label="Export">
      <Exports scope={scope} />
    </Menu>
  );
}

function Exports({ scope }: { scope: Scope }) {
  const { rows, cols } = scope.region;
  const args = { ...scope.subject, rows, cols };
  const { value: plan } = useCall((options) => call("plan", args, options), [...rows, ...cols]);
  const progress = useSignal<Progress | null>(null);
  const problem = useSignal("");
  const abort = useRef(new AbortController());
  useEffect(() => () => abort.current.abort(), []);
  const name = `${scope.info.name.slice(0, 120)}_rows${rows.join("-")}_cols${cols.join("-")}`;

  const run = async (form: (typeof FORMS)[number][0]) => {
    abort.current = new AbortController();
    const onProgress = (now: Progress) => (progress.value = now);
    problem.value = "";
    onProgress({ doing: "Exporting", fraction: null });
    try {
      const data = await call("export_region", { ...args, form }, { signal: abort.current.signal, onProgress });
      save(new Blob([data]), `${name}.${form}`);
    } catch (error) {
      if (!wasInterrupted(error)) problem.value = messageOf(error);
    }
    progress.value = null;
  };

  return (
    <>
      <p class="muted">
        Rows {rows.join(":")}, columns {cols.join(":")}: {plural((rows[1] - rows[0]) * (cols[1] - cols[0]), "weight")}
        {plan?.cost ? `. Their values need a download of ${sizeText(plan.cost)}` : ""}
      </p>
      <Button
        class="plain"
        disabled={scope.display !== "picture"}
        onClick={async () => save(await snapshot(), `${name}.png`)}
      >
        Picture as PNG
      </Button>
      {FORMS.map(([form, label]) => (
        <Button key={form} class="plain" disabled={!plan || !!progress.value} onClick={() => run(form)}>
          {label}
        </Button>
      ))}
      {progress.value && <Waiting progress={progress.value} onCancel={() => abort.current.abort()} />}
      {problem.value && (
        <p role="alert" class="failure">
          {problem.value}
        </p>
      )}
    </>
  );
}
