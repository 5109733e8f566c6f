/** Saving a region: the one in view, unless another is typed. */

import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import type { Region, Span } from "../../canvas/camera";
import { prepare, theme } from "../../canvas/theme";
import type { Calls } from "../../engine/calls.gen";
import { call, messageOf, type Progress, wasInterrupted } from "../../engine/client";
import { Button, bound, Menu, Select, Waiting } from "../../ui/controls";
import { countText, plural, roundedText, sizeText } from "../../ui/format";
import { save } from "../../ui/save";
import { useCall } from "../../ui/useCall";
import { spanOf } from "./address";
import { exactness } from "./Legend";
import type { Scope } from "./scope";

type Form = Calls["export_region"]["args"]["form"];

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
      <Exports key={scope.visit} scope={scope} />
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

const fileName = (scope: Scope, { rows, cols }: Region, mode: string, extension: string) =>
  `${scope.info.name.slice(0, 120)}${sliceText(scope)}${mode === "value" ? "" : `_${mode}`}` +
  `_rows${rows.join("-")}_cols${cols.join("-")}.${extension}`;

function Exports({ scope }: { scope: Scope }) {
  const { info, slice } = scope;
  const inView = {
    rows: spanOf(scope.here.rows, slice.rows).join(":"),
    cols: spanOf(scope.here.cols, info.cols).join(":"),
  };
  const edited = useSignal<typeof inView | null>(null);
  const typed = edited.value ?? inView;
  const shownMode = scope.display === "picture" ? scope.mode : "value";
  const mode = useSignal(shownMode);
  const [rows, cols] = [parseSpan(typed.rows, slice.rows, "rows"), parseSpan(typed.cols, info.cols, "columns")];
  const anatomy = scope.anatomy.value;
  const cell = scope.pin.value ?? (anatomy && { row: anatomy.row - slice.firstRow, col: anatomy.col });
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
    const camera = scope.camera.value;
    if (camera) save(await snapshot(scope), fileName(scope, camera, scope.mode, "png"));
  };
  return (
    <>
      <div class="export-region">
        {!scope.line && field("rows", "Rows")}
        {field("cols", "Columns")}
        <div class="jumps">
          {preset("In view", inView.rows, inView.cols)}
          {cell && !scope.line && preset("This row", `${cell.row}`, `0:${info.cols}`)}
          {cell && !scope.line && preset("This column", `0:${slice.rows}`, `${cell.col}`)}
          {scope.line && preset("Whole row", "0:1", `0:${info.cols}`)}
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
        <RegionExports scope={scope} region={{ rows, cols }} mode={mode.value} />
      )}
      <Button class="plain" disabled={scope.display !== "picture"} onClick={savePicture}>
        Picture in view as PNG
      </Button>
    </>
  );
}

/** The region's rows count within the slice. */
function RegionExports({ scope, region, mode }: { scope: Scope; region: Region; mode: string }) {
  const { rows, cols } = region;
  const args = { ...scope.subject, rows: rows.map((row) => row + scope.slice.firstRow), cols };
  const costing = useCall((options) => call("picture_cost", args, options), [...rows, ...cols]);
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
      const data = await call("export_region", { ...args, mode, form }, { signal: abort.current.signal, onProgress });
      save(new Blob([data]), fileName(scope, region, form === "zip" ? "value" : mode, form));
    } catch (error) {
      if (!wasInterrupted(error)) problem.value = messageOf(error);
    }
    progress.value = null;
  };

  const numbers = mode === "value" ? "Values" : mode;
  const forms: [Form, string][] = [
    ["csv", `${numbers} as CSV`],
    ["npy", `${numbers} as .npy`],
    ["zip", "Raw blocks with their values, as a zip"],
  ];
  const isPriced = costing.value !== undefined && !costing.progress;
  return (
    <>
      <p class="muted">
        {countText(rows[1] - rows[0])} × {countText(cols[1] - cols[0])}:{" "}
        {plural((rows[1] - rows[0]) * (cols[1] - cols[0]), "weight")}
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
