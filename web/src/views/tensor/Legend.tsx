/** Under the plot: what the colours mean, and how exact the picture is. */

import { INFINITY_COLOUR, NAN_COLOUR, stops } from "../../canvas/scale";
import { theme } from "../../canvas/theme";
import { Button, Select, Swatch, Waiting } from "../../ui/controls";
import { countText, roundedText, sizeText } from "../../ui/format";
import type { Scope } from "./scope";

export function Legend({ scope }: { scope: Scope }) {
  const scale = scope.scale.value;
  /** A new high end keeps a range that is centred on zero centred. */
  const bound = (end: "low" | "high") => (
    <input
      type="text"
      class="bound"
      aria-label={end === "low" ? "Low end of the scale" : "High end of the scale"}
      key={`${end} ${scale[end]}`}
      defaultValue={roundedText(scale[end], scope.manualRange ? 8 : 3)}
      onChange={({ currentTarget }) => {
        const value = Number.parseFloat(currentTarget.value);
        const mirrored = scale.kind === "diverging" && scale.low === -scale.high;
        const [low, high] = end === "low" ? [value, scale.high] : [mirrored ? -value : scale.low, value];
        currentTarget.value = currentTarget.defaultValue;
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
      {scope.line ? (
        "to"
      ) : (
        <i class="ramp" style={{ background: `linear-gradient(90deg, ${stops(scale, theme.value).join()})` }} />
      )}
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

function Exactness({ scope }: { scope: Scope }) {
  const [camera, loader] = [scope.camera.value, scope.loader];
  const coverage = loader.coverage.value;
  if (!camera) return null;
  if (coverage.is === "exact") {
    const { row, col } = camera.steps;
    if (scope.line && col > 1) return <span class="clip">Exact: the least and greatest of each {col} weights</span>;
    const pixels = `${roundedText(Math.min(camera.rowScale, camera.colScale), 2)} px per weight`;
    return (
      <span class="clip">
        {row * col > 1 ? `Exact: largest of each ${row} × ${col} weights` : `Every weight shown · ${pixels}`}
      </span>
    );
  }
  const [standIn] = loader.covering.value;
  const sampled =
    standIn &&
    `Sampled: ${countText(standIn.rows_read)} of ${countText(Math.round(standIn.height * standIn.row_step))} rows`;
  const readAll = () => loader.readAll();
  return (
    <>
      {standIn && <span class="clip">{standIn.exact ? "Not yet in full detail" : sampled}</span>}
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
