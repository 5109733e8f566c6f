/** A heatmap's panels in a grid, each with its title and its value at the cursor. */

import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import { Button, Swatch } from "../ui/controls";
import { roundedText } from "../ui/format";
import { Formula } from "./Formula";
import { ColourBar, Legend } from "./Legend";
import { rulerMargins } from "./overlay";
import { Plot } from "./Plot";
import { TOKEN_GUTTER } from "./rulers";
import type { Annotations, Margins } from "./scene";
import { HeatmapState, type Panel, type PanelSpec, sliceRows } from "./state";

interface Props {
  heatmap: HeatmapState;
  /** Drawn under each picture. */
  below?: ComponentChildren;
  /** Takes the cell of the grid after the last panel. */
  children?: ComponentChildren;
  /** The tokens of the rows, and perhaps of the columns. Such panels are wide, and stand one above the other. */
  labels?: Labels;
}

type Labels = Pick<Annotations, "tokens" | "columnTokens">;

function marginsOf(heatmap: HeatmapState, labels?: Labels): Margins {
  const rulers = rulerMargins(heatmap);
  const [left, top] = [labels?.tokens ? TOKEN_GUTTER.left : 0, labels?.columnTokens ? TOKEN_GUTTER.top : 0];
  return { ...rulers, left: rulers.left + left, top: rulers.top + top };
}

export function Panels({ heatmap, below, children, labels }: Props) {
  const annotations = useMemo(() => signal(labels ?? {}), [heatmap]);
  useLayoutEffect(() => heatmap.start(), [heatmap]);
  const cells = heatmap.panels.length + (children ? 1 : 0);
  return (
    <div class="heatmaps">
      <div class="panels" style={{ "--columns": labels ? 1 : cells === 4 ? 2 : Math.min(cells, 3) }}>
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
                margins={marginsOf(heatmap, labels)}
                annotations={annotations}
              />
            )}
            {below}
            <Readout heatmap={heatmap} index={index} labels={labels} />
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

function Readout({ heatmap, index, labels }: { heatmap: HeatmapState; index: number; labels?: Labels }) {
  const readout = heatmap.readout.value;
  const value = readout?.values[index];
  const stored = heatmap.panels[index]?.matrix.type ? value?.stored : null;
  const hasMoved =
    stored &&
    (stored.text !== value?.text ||
      stored.col !== readout?.cell.col ||
      stored.row % heatmap.slice.rows !== readout.cell.row);
  return (
    <output class="mono" style={{ paddingLeft: `${marginsOf(heatmap, labels).left}px` }}>
      {!readout && index === 0 && <span class="muted">Point for a value, drag to pan, scroll to zoom.</span>}
      {readout && value && (
        <>
          <span class="muted">
            [{readout.cell.row}, {readout.cell.col}]
          </span>{" "}
          <b>{value.text}</b>
          {labels && (
            <span class="muted">
              {" "}
              <bdi>{labels.tokens?.get(readout.cell.row)}</bdi>
              {labels.columnTokens && " on "}
              <bdi>{labels.columnTokens?.get(readout.cell.col)}</bdi>
            </span>
          )}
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
