/** Under a heatmap: what its colours mean, and how exact it is. */

import type { ComponentChildren } from "preact";
import { Button, Select, Swatch, Waiting } from "../ui/controls";
import { countText, roundedText, sizeText } from "../ui/format";
import { theme } from "../ui/theme";
import type { Loader } from "./loader";
import { INFINITY_COLOUR, NAN_COLOUR, type Scale, stops } from "./scale";
import type { HeatmapState } from "./state";

const FLOAT32_LIMIT = 3.4e38;

/** `children` are further controls. */
export function Legend({ heatmap, children }: { heatmap: HeatmapState; children: ComponentChildren }) {
  const followsValues = heatmap.readable.some(({ fixed }) => !fixed);
  return (
    <div class="toolbar legend muted">
      {followsValues && !heatmap.line && (
        <Select
          label="Colour scale"
          value={heatmap.logarithmic ? "log" : "linear"}
          options={[
            ["linear", "Linear"],
            ["log", "Log magnitude"],
          ]}
          onChange={(kind) => heatmap.adjust({ scale: kind === "log" ? kind : undefined, range: undefined })}
        />
      )}
      {children}
      <Swatch colour={NAN_COLOUR}>NaN</Swatch>
      <Swatch colour={INFINITY_COLOUR}>∞</Swatch>
      {followsValues && heatmap.slice.rows > 1 && <span class="ring">outlier</span>}
      <span class="spacer" />
      <Exactness heatmap={heatmap} />
    </div>
  );
}

export function ColourBar({ scale }: { scale: Scale }) {
  const gradient = stops(scale, theme.value).map(([colour, place]) => `${colour} ${100 * place}%`);
  return <i class="ramp" style={{ background: `linear-gradient(90deg, ${gradient.join()})` }} />;
}

/** How far the least exact of its pictures can be trusted. */
export function exactness({ camera: { value: camera }, readable, line }: HeatmapState): string {
  const standIns = readable.flatMap(({ loader }) => loader.covering.value[0] ?? []);
  const sample = standIns.find(({ exact }) => !exact);
  if (!camera || !standIns.length) return "Not read yet";
  if (sample?.cols_read)
    return `Sampled: ${countText(sample.cols_read)} of ${countText(Math.round(sample.width * sample.col_step))} columns`;
  if (sample)
    return `Sampled: ${countText(sample.rows_read)} of ${countText(Math.round(sample.height * sample.row_step))} rows`;
  if (!readable.every(({ loader }) => loader.exact.value)) return "Not yet in full detail";
  if (readable.some(({ scale }) => Math.max(-scale.value.low, scale.value.high) > FLOAT32_LIMIT))
    return "Values beyond float32 are drawn at its limit";
  const { row, col } = camera.steps;
  const unit = readable[0]?.matrix.unit;
  if (line && col > 1) return `Exact: the least and greatest of each ${col} ${unit}s`;
  if (row * col > 1) return `Exact: largest of each ${row} × ${col} ${unit}s`;
  return `Every ${unit} shown · ${roundedText(Math.min(camera.rowScale, camera.colScale), 2)} px per ${unit === "stored number" ? "number" : unit}`;
}

function Exactness({ heatmap }: { heatmap: HeatmapState }) {
  const [camera, loaders] = [heatmap.camera.value, heatmap.readable.map(({ loader }) => loader)];
  if (!camera) return null;
  const states = loaders.map(({ coverage }) => coverage.value);
  const each = (act: (loader: Loader) => void) => () => loaders.forEach(act);
  const done = states.reduce((sum, state) => sum + (state.is === "reading" ? state.fraction : 1), 0);
  const cost = Math.max(...states.map((state) => (state.is === "costly" ? state.bytes : 0)));
  const failure = states.find((state) => state.is === "failed");
  return (
    <>
      <span class="clip">{exactness(heatmap)}</span>
      {states.some(({ is }) => is === "reading") && (
        <Waiting
          progress={{ doing: "Reading", fraction: done / states.length }}
          onCancel={each((loader) => loader.stop())}
        />
      )}
      {cost > 0 && (
        <Button onClick={each((loader) => loader.readAll())}>Read every weight in view ({sizeText(cost)})</Button>
      )}
      {failure && (
        <span role="alert" class="failure">
          {failure.message}
        </span>
      )}
      {(failure || states.some(({ is }) => is === "stopped")) && (
        <Button onClick={each((loader) => loader.look(camera))}>Continue</Button>
      )}
    </>
  );
}
