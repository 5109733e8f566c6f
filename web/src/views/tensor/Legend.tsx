/** Under the plot: what the colours mean, and how exact the picture is. */

import { INFINITY_COLOUR, NAN_COLOUR, stops } from "../../canvas/scale";
import { theme } from "../../canvas/theme";
import { Button, Select, Swatch, Waiting } from "../../ui/controls";
import { countText, roundedText, sizeText } from "../../ui/format";
import type { Scope } from "./scope";

const FLOAT32_LIMIT = 3.4e38;

export function Legend({ scope }: { scope: Scope }) {
  const scale = scope.scale.value;
  const gradient = stops(scale, theme.value).map(([colour, place]) => `${colour} ${100 * place}%`);
  /** A new high end keeps a range that is centred on zero centred. */
  const bound = (end: "low" | "high") => (
    <input
      type="text"
      class="bound"
      aria-label={end === "low" ? "Low end of the scale" : "High end of the scale"}
      value={roundedText(scale[end], scope.manualRange ? 8 : 3)}
      onChange={({ currentTarget }) => {
        const value = Number.parseFloat(currentTarget.value);
        const mirrored = scale.kind === "diverging" && scale.low === -scale.high;
        const [low, high] = end === "low" ? [value, scale.high] : [mirrored ? -value : scale.low, value];
        currentTarget.value = roundedText(scale[end]);
        if (low < high) scope.adjust({ range: `${low}:${high}` });
      }}
    />
  );
  return (
    <div class="toolbar legend muted">
      {!scope.line && (
        <Select
          label="Colour scale"
          value={scope.logarithmic ? "log" : "linear"}
          options={[
            ["linear", "Linear"],
            ["log", "Log magnitude"],
          ]}
          onChange={(kind) => scope.adjust({ scale: kind === "log" ? kind : undefined, range: undefined })}
        />
      )}
      {bound("low")}
      {scope.line ? "to" : <i class="ramp" style={{ background: `linear-gradient(90deg, ${gradient.join()})` }} />}
      {bound("high")}
      {scope.manualRange && <Button onClick={() => scope.adjust({ range: undefined })}>Auto</Button>}
      <Swatch colour={NAN_COLOUR}>NaN</Swatch>
      <Swatch colour={INFINITY_COLOUR}>∞</Swatch>
      {!scope.line && <span class="ring">outlier</span>}
      <span class="spacer" />
      <Exactness scope={scope} />
    </div>
  );
}

/** How far the picture can be trusted. */
export function exactness(scope: Scope): string {
  const [camera, [standIn]] = [scope.camera.value, scope.loader.covering.value];
  if (!camera || !standIn) return "Not read yet";
  if (!standIn.exact)
    return `Sampled: ${countText(standIn.rows_read)} of ${countText(Math.round(standIn.height * standIn.row_step))} rows`;
  if (scope.loader.coverage.value.is !== "exact") return "Not yet in full detail";
  const { low, high } = scope.scale.value;
  if (Math.max(-low, high) > FLOAT32_LIMIT) return "Values beyond float32 are drawn at its limit";
  const { row, col } = camera.steps;
  if (scope.line && col > 1) return `Exact: the least and greatest of each ${col} weights`;
  if (row * col > 1) return `Exact: largest of each ${row} × ${col} weights`;
  return `Every weight shown · ${roundedText(Math.min(camera.rowScale, camera.colScale), 2)} px per weight`;
}

function Exactness({ scope }: { scope: Scope }) {
  const [camera, loader] = [scope.camera.value, scope.loader];
  const coverage = loader.coverage.value;
  if (!camera) return null;
  const readAll = () => loader.readAll();
  return (
    <>
      <span class="clip">{exactness(scope)}</span>
      {coverage.is === "reading" && (
        <Waiting progress={{ doing: "Reading", fraction: coverage.fraction }} onCancel={() => loader.stop()} />
      )}
      {coverage.is === "costly" && (
        <Button onClick={readAll}>Read every weight in view ({sizeText(coverage.bytes)})</Button>
      )}
      {coverage.is === "failed" && (
        <span role="alert" class="failure">
          {coverage.message}
        </span>
      )}
      {(coverage.is === "stopped" || coverage.is === "failed") && (
        <Button onClick={() => loader.look(camera)}>Continue</Button>
      )}
    </>
  );
}
