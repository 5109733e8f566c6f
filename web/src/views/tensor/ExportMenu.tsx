/** Saving the region in view. */

import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { prepare, theme } from "../../canvas/theme";
import { call, messageOf, type Progress, wasInterrupted } from "../../engine/client";
import { Button, Menu, Waiting } from "../../ui/controls";
import { plural, roundedText, sizeText } from "../../ui/format";
import { save } from "../../ui/save";
import { useCall } from "../../ui/useCall";
import { exactness } from "./Legend";
import type { Scope } from "./scope";

const FORMS = [
  ["csv", "Values as CSV"],
  ["npy", "Values as .npy"],
  ["zip", "Raw blocks with their values, as a zip"],
] as const;

const CAPTION_HEIGHT = 44;

/** The plot's canvases, stacked as they are on screen, over a caption that says what they show. */
function snapshot(scope: Scope): Promise<Blob | null> {
  const plot = document.querySelector(".plot") as HTMLElement;
  const [width, height] = [plot.clientWidth, plot.clientHeight];
  const canvas = document.createElement("canvas");
  const context = prepare(canvas, width, height + CAPTION_HEIGHT);
  context.fillStyle = theme.value.page;
  context.fillRect(0, 0, width, height + CAPTION_HEIGHT);
  context.imageSmoothingEnabled = false;
  for (const layer of plot.querySelectorAll<HTMLCanvasElement>(":scope > canvas")) {
    context.drawImage(layer, layer.offsetLeft, layer.offsetTop, layer.clientWidth, layer.clientHeight);
  }
  const { kind, low, high } = scope.scale.value;
  const range = `${scope.mode}${kind === "log" ? ", log magnitude" : ""}: ${roundedText(low)} to ${roundedText(high)}`;
  context.fillStyle = theme.value.text;
  context.fillText(`${scope.info.label} ${sliceText(scope)} ${scope.info.type}`, 12, height + 14, width - 24);
  context.fillText(`${range} · ${exactness(scope)}`, 12, height + 31, width - 24);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

const sliceText = ({ slice }: Scope) => (slice.index ? `[${slice.index.join(", ")}]` : "");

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
  const { value: cost } = useCall((options) => call("picture_cost", args, options), [...rows, ...cols]);
  const progress = useSignal<Progress | null>(null);
  const problem = useSignal("");
  const abort = useRef(new AbortController());
  useEffect(() => () => abort.current.abort(), []);
  const inSlice = rows.map((row) => row - scope.slice.firstRow);
  const name = `${scope.info.name.slice(0, 120)}${sliceText(scope)}_rows${inSlice.join("-")}_cols${cols.join("-")}`;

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
        Rows {inSlice.join(":")}, columns {cols.join(":")}:{" "}
        {plural((rows[1] - rows[0]) * (cols[1] - cols[0]), "weight")}
        {cost ? `. Their values need a download of ${sizeText(cost)}` : ""}
      </p>
      <Button
        class="plain"
        disabled={scope.display !== "picture"}
        onClick={async () => save(await snapshot(scope), `${name}.png`)}
      >
        Picture as PNG
      </Button>
      {FORMS.map(([form, label]) => (
        <Button key={form} class="plain" disabled={cost === undefined || !!progress.value} onClick={() => run(form)}>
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
