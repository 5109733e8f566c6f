/** A heatmap's panels in a grid, each with its title and its value at the cursor. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import { Button, Swatch } from "../ui/controls";
import { roundedText } from "../ui/format";
import { Formula } from "./Formula";
import { ColourBar, Legend } from "./Legend";
import { rulerMargins } from "./overlay";
import { Plot } from "./Plot";
import { HeatmapState, type Panel, type PanelSpec, sliceRows } from "./state";

interface Props {
  heatmap: HeatmapState;
  /** Drawn under each picture. */
  below?: ComponentChildren;
  /** Takes the cell of the grid after the last panel. */
  children?: ComponentChildren;
}

export function Panels({ heatmap, below, children }: Props) {
  useLayoutEffect(() => heatmap.start(), [heatmap]);
  const cells = heatmap.panels.length + (children ? 1 : 0);
  return (
    <div class="heatmaps">
      <div class="panels" style={{ "--columns": cells === 4 ? 2 : Math.min(cells, 3) }}>
        {heatmap.panels.map((panel, index) => (
          <section key={panel.matrix.key} aria-label={panel.matrix.title}>
            <Heading panel={panel} />
            {panel.matrix.problem ? (
              <p class="problem">{panel.matrix.problem}</p>
            ) : (
              <Plot
                heatmap={heatmap}
                panel={panel}
                label={`Heatmap of ${panel.matrix.title}`}
                margins={rulerMargins(heatmap)}
              />
            )}
            {below}
            <Readout heatmap={heatmap} index={index} />
          </section>
        ))}
        {children}
      </div>
      {heatmap.readable.length > 0 && (
        <Legend heatmap={heatmap}>
          <Button onClick={() => heatmap.move((camera) => camera.zoomed(0))}>Fit</Button>
        </Legend>
      )}
    </div>
  );
}

/** One slice of one matrix. */
export function Heatmap({ slice = 0, log, ...spec }: PanelSpec & { slice?: number; log?: boolean }) {
  const key = `${slice},${spec.matrix.key}`;
  const heatmap = useMemo(
    () => new HeatmapState([spec], sliceRows(spec.matrix, slice), log ? { scale: "log" } : {}),
    [key],
  );
  return <Panels key={key} heatmap={heatmap} />;
}

function Heading({ panel: { matrix, scale } }: { panel: Panel }) {
  const { gaps } = matrix;
  return (
    <div class="heading">
      <h3 class="clip">{matrix.title}</h3>
      {matrix.type && (
        <span class="mono">
          <Swatch colour={matrix.colour}>{matrix.type}</Swatch>
        </span>
      )}
      <span class="muted clip which">{matrix.detail}</span>
      {gaps && gaps.rows.length + gaps.cols.length > 0 && <span class="muted range">Hatched: {gaps.label}</span>}
      {!matrix.problem && (
        <span class="range muted">
          {roundedText(scale.value.low, 2)}
          <ColourBar scale={scale.value} />
          {roundedText(scale.value.high, 2)}
        </span>
      )}
    </div>
  );
}

function Readout({ heatmap, index }: { heatmap: HeatmapState; index: number }) {
  const readout = heatmap.readout.value;
  const value = readout?.values[index];
  const stored = heatmap.panels[index]?.matrix.type ? value?.stored : null;
  const hasMoved =
    stored &&
    (stored.text !== value?.text ||
      stored.col !== readout?.cell.col ||
      stored.row % heatmap.slice.rows !== readout.cell.row);
  return (
    <output class="mono" style={{ paddingLeft: `${rulerMargins(heatmap).left}px` }}>
      {!readout && index === 0 && <span class="muted">Point for a value, drag to pan, scroll to zoom.</span>}
      {readout && value && (
        <>
          <span class="muted">
            [{readout.cell.row}, {readout.cell.col}]
          </span>{" "}
          <b>{value.text}</b>
          {stored && (
            <span class="muted">
              {hasMoved ? ` from [${stored.index.join(", ")}]: ` : " = "}
              <Formula anatomy={stored} filled />
            </span>
          )}
        </>
      )}
    </output>
  );
}
