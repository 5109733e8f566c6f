/** Saving a region: the one in view, unless another is typed. */

import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import type { Calls } from "../../engine/calls.gen";
import { call, messageOf, type Progress, wasInterrupted } from "../../engine/client";
import { spanOf } from "../../heatmap/address";
import type { Region, Span } from "../../heatmap/camera";
import { exactness } from "../../heatmap/Legend";
import { Button, bound, Menu, Select, Waiting } from "../../ui/controls";
import { countText, plural, roundedText, sizeText } from "../../ui/format";
import { save } from "../../ui/save";
import { prepare, theme } from "../../ui/theme";
import { useCall } from "../../ui/useCall";
import type { TensorState } from "./state";

type Form = Calls["export_region"]["args"]["form"];

const CAPTION_HEIGHT = 44;

/** The plot's canvases, stacked as they are on screen, over a caption that says what they show. */
function snapshot(view: TensorState): Promise<Blob | null> {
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
  const { kind, low, high } = view.panel.scale.value;
  const range = `${view.info.mode}${kind === "log" ? ", log magnitude" : ""}: ${roundedText(low)} to ${roundedText(high)}`;
  context.fillStyle = theme.value.text;
  context.fillText(
    `${view.info.matrix.title} ${sliceText(view)} ${view.info.matrix.type}${view.subject.stored ? ", stored numbers" : ""}`,
    12,
    height + 14,
    width - 24,
  );
  context.fillText(`${range} · ${exactness(view)}`, 12, height + 31, width - 24);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

const sliceText = ({ slice }: TensorState) => (slice.index ? `[${slice.index.join(", ")}]` : "");

export function ExportMenu({ view }: { view: TensorState }) {
  return (
    <Menu label="Export">
      <Exports key={view.visit} view={view} />
    </Menu>
  );
}

/** One index, or `start:stop` with either left out. Anything else gives what is wrong with it. */
function parseSpan(text: string, size: number, axis: string): Span | string {
  const [, from, colon, to] = /^\s*(\d*)\s*(?:(:)\s*(\d*)\s*)?$/.exec(text) ?? [];
  if (!from && !colon) return `Give the ${axis} as start:stop, such as 0:${size}, or as one number.`;
  const [start, stop] = [Number(from), colon ? Number(to || size) : Number(from) + 1];
  if (start >= size || stop > size) return `The ${axis} go from 0 to ${size - 1}.`;
  return start < stop ? [start, stop] : `${start}:${stop} holds no ${axis}: the stop is not included.`;
}

const fileName = (view: TensorState, { rows, cols }: Region, mode: string, extension: string) =>
  `${(view.info.packed?.shown ?? view.info.name).slice(0, 120)}${sliceText(view)}` +
  `${view.subject.stored ? "_stored" : ""}${mode === "value" ? "" : `_${mode}`}` +
  `_rows${rows.join("-")}_cols${cols.join("-")}.${extension}`;

function Exports({ view }: { view: TensorState }) {
  const { info, slice } = view;
  const inView = {
    rows: spanOf(view.here.rows, slice.rows).join(":"),
    cols: spanOf(view.here.cols, info.cols).join(":"),
  };
  const edited = useSignal<typeof inView | null>(null);
  const typed = edited.value ?? inView;
  const shownMode = view.display === "picture" ? view.info.mode : "value";
  const mode = useSignal(shownMode);
  const [rows, cols] = [parseSpan(typed.rows, slice.rows, "rows"), parseSpan(typed.cols, info.cols, "columns")];
  const anatomy = view.anatomy.value;
  const cell = view.pin.value ?? (anatomy && { row: anatomy.row - slice.firstRow, col: anatomy.col });
  const field = (axis: "rows" | "cols", label: string) => (
    <label>
      {label}
      <input
        type="text"
        class="mono"
        spellcheck={false}
        value={typed[axis]}
        onInput={(event) => (edited.value = { ...typed, [axis]: event.currentTarget.value })}
      />
    </label>
  );
  const preset = (label: string, rows: string, cols: string) => (
    <Button pressed={typed.rows === rows && typed.cols === cols} onClick={() => (edited.value = { rows, cols })}>
      {label}
    </Button>
  );
  const savePicture = async () => {
    const camera = view.camera.value;
    if (camera) save(await snapshot(view), fileName(view, camera, view.info.mode, "png"));
  };
  return (
    <>
      <div class="export-region">
        {!view.line && field("rows", "Rows")}
        {field("cols", "Columns")}
        <div class="jumps">
          {preset("In view", inView.rows, inView.cols)}
          {cell && !view.line && preset("This row", `${cell.row}`, `0:${info.cols}`)}
          {cell && !view.line && preset("This column", `0:${slice.rows}`, `${cell.col}`)}
          {view.line && preset("Whole row", "0:1", `0:${info.cols}`)}
        </div>
        {shownMode !== "value" && (
          <>
            <span>Numbers</span>
            <Select
              label="Numbers to export"
              options={info.modes
                .filter(({ name }) => name === shownMode || name === "value")
                .map(({ name, label }) => [name, label])}
              {...bound(mode)}
            />
          </>
        )}
      </div>
      {typeof rows === "string" || typeof cols === "string" ? (
        <p role="alert" class="failure">
          {typeof rows === "string" ? rows : cols}
        </p>
      ) : (
        <RegionExports view={view} region={{ rows, cols }} mode={mode.value} />
      )}
      <Button class="plain" disabled={view.display !== "picture"} onClick={savePicture}>
        Picture in view as PNG
      </Button>
    </>
  );
}

/** The region's rows count within the slice. */
function RegionExports({ view, region, mode }: { view: TensorState; region: Region; mode: string }) {
  const { rows, cols } = region;
  const where = { rows: rows.map((row) => row + view.slice.firstRow), cols };
  const costing = useCall(
    (options) => call("matrix_cost", { key: view.info.matrix.key, ...where }, options),
    [...rows, ...cols],
  );
  const progress = useSignal<Progress | null>(null);
  const problem = useSignal("");
  const abort = useRef(new AbortController());
  useEffect(() => () => abort.current.abort(), []);
  useEffect(() => {
    problem.value = "";
  }, [...rows, ...cols]);

  const run = async (form: Form) => {
    abort.current = new AbortController();
    const onProgress = (now: Progress) => (progress.value = now);
    problem.value = "";
    onProgress({ doing: "Exporting", fraction: null });
    try {
      const data = await call(
        "export_region",
        { subject: view.subject, ...where, mode, form },
        { signal: abort.current.signal, onProgress },
      );
      save(new Blob([data]), fileName(view, region, form === "zip" ? "value" : mode, form));
    } catch (error) {
      if (!wasInterrupted(error)) problem.value = messageOf(error);
    }
    progress.value = null;
  };

  const numbers = mode !== "value" ? mode : view.subject.stored ? "Stored numbers" : "Values";
  const forms: [Form, string][] = [
    ["csv", `${numbers} as CSV`],
    ["npy", `${numbers} as .npy`],
  ];
  // A packed matrix has no blocks of its own. Its members have.
  if (!view.isUnpacked) forms.push(["zip", "Raw blocks with their values, as a zip"]);
  const isPriced = costing.value !== undefined && !costing.progress;
  return (
    <>
      <p class="muted">
        {countText(rows[1] - rows[0])} × {countText(cols[1] - cols[0])}:{" "}
        {plural((rows[1] - rows[0]) * (cols[1] - cols[0]), view.info.matrix.unit)}
        {costing.value ? `. They need a download of ${sizeText(costing.value)}` : ""}
      </p>
      {forms.map(([form, label]) => (
        <Button key={form} class="plain" disabled={!isPriced || !!progress.value} onClick={() => run(form)}>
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
