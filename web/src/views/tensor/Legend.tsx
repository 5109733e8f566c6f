/** Under the plot: what the colours mean, and how exact the picture is. */

import { INFINITY_COLOUR, NAN_COLOUR, stops } from "../../canvas/scale";
import { theme } from "../../canvas/theme";
import { Button, Swatch, Waiting } from "../../ui/controls";
import { countText, roundedText, sizeText } from "../../ui/format";
import type { Scope } from "./scope";

export function Legend({ scope }: { scope: Scope }) {
  const scale = scope.scale.value;
  return (
    <div class="toolbar legend muted">
      <span>{roundedText(scale.low)}</span>
      <i class="ramp" style={{ background: `linear-gradient(90deg, ${stops(scale, theme.value).join()})` }} />
      <span>{roundedText(scale.high)}</span>
      <Swatch colour={NAN_COLOUR}>NaN</Swatch>
      <Swatch colour={INFINITY_COLOUR}>∞</Swatch>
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
    const pixels = `${roundedText(Math.min(camera.rowScale, camera.colScale), 2)} px per weight`;
    return (
      <span class="clip">
        {row * col > 1
          ? `Exact: each cell shows the largest of ${row} × ${col} weights`
          : `Every weight shown · ${pixels}`}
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
        <span role="alert" class="absent">
          {coverage.message}
        </span>
      )}
      {(coverage.is === "stopped" || coverage.is === "failed") && (
        <Button onClick={() => loader.look(camera)}>Continue</Button>
      )}
    </>
  );
}
