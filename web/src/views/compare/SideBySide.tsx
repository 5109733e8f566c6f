/** One pair as heatmaps that move together, with its residual. */

import { useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Position, PairMatrices as Sides } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { around } from "../../heatmap/address";
import { Panels } from "../../heatmap/Heatmap";
import { ImatrixStrip } from "../../heatmap/ImatrixStrip";
import { rulerMargins } from "../../heatmap/overlay";
import { SliceNumber } from "../../heatmap/SliceNumber";
import { HeatmapState, type PanelSpec, sliceRows } from "../../heatmap/state";
import { imatrixInUse } from "../../state/comparing";
import type { Place } from "../../state/place";
import { nameOf, openModels } from "../../state/tabs";
import { ValueBars } from "../../ui/Bars";
import { Button, Menu, Pending, Waiting } from "../../ui/controls";
import { sizeText } from "../../ui/format";
import { toggled } from "../../ui/List";
import { useCall } from "../../ui/useCall";
import { NameBox } from "./PairingMenu";
import type { PaneProps } from "./pane";
import { MEASURES } from "./Values";

const MOST_FURTHER = 2;
const UNASKED_BYTES = 4_000_000;

export function SideBySide(props: PaneProps) {
  const { tab, a, b, comparing, visit } = props;
  const added = tab.keep<string[]>("compare.further", []);
  const others = openModels().filter((model) => model !== a && model !== b && model.kind === a.kind);
  const chosen = others.filter(({ id }) => added.value.includes(`${id}`)).slice(0, MOST_FURTHER);
  const further = chosen.map(({ id }) => id);
  const tensor = tab.place.value.tensor ?? null;
  const at = tab.visit.value;
  const loading = useCall(
    async (options) => {
      const found = await call("side_by_side", { which: comparing.which, tensor, further }, options);
      const names = [a, b, ...chosen].map(nameOf);
      return { ...found, at, sides: found.sides.map((side, i) => ({ ...side, title: `${side.title}: ${names[i]}` })) };
    },
    [at, further.join()],
  );
  const typed = useSignal("");
  const sides = loading.value;
  const step = (label: string, sign: string, to?: string | null) => (
    <Button label={label} disabled={!to} onClick={() => to && visit({ tensor: to })}>
      {sign}
    </Button>
  );
  const submit = (event: Event) => {
    event.preventDefault();
    visit({ tensor: typed.value.trim() });
    typed.value = "";
  };
  return (
    <>
      <div class="toolbar">
        {step("Previous pair", "‹", sides?.previous)}
        {step("Next pair", "›", sides?.next)}
        {sides && <h2 class="mono clip">{sides.label}</h2>}
        <span class="muted clip">{sides?.transform && `Transform: ${sides.transform}`}</span>
        <span class="spacer" />
        {sides && (
          <SliceNumber
            count={sides.residual.slices}
            value={sliceOf(tab.place.value, sides)}
            onChange={(slice) => visit({ ...tab.place.value, slice: `${slice}` })}
          />
        )}
        <form onSubmit={submit}>
          <NameBox label="Go to a tensor" model={a.id} text={typed} />
        </form>
        {others.length > 0 && (
          <Menu label="More models">
            {others.map((other) => (
              <Button
                key={other.id}
                pressed={chosen.includes(other)}
                disabled={!chosen.includes(other) && chosen.length === MOST_FURTHER}
                onClick={() => (added.value = toggled(further.map(String), `${other.id}`))}
              >
                {nameOf(other)}
              </Button>
            ))}
          </Menu>
        )}
      </div>
      {sides ? (
        <Pictures key={`${sides.at},${sides.sides.map(({ key }) => key)}`} {...props} sides={sides} />
      ) : (
        <Pending outcome={loading}>
          <Button onClick={() => visit({ tensor: undefined })}>Show the first pair</Button>
        </Pending>
      )}
    </>
  );
}

const sliceOf = (place: Place, { residual }: Sides) =>
  Math.max(Math.min(Math.floor(Number(place.slice)) || 0, residual.slices - 1), 0);

function Pictures(props: PaneProps & { sides: Sides }) {
  const { tab, sides } = props;
  const slice = useMemo(() => sliceOf(tab.place.peek(), sides), []);
  const heatmap = useMemo(() => {
    const specs: PanelSpec[] = [
      ...sides.sides.map((matrix) => ({ matrix })),
      { matrix: sides.residual, group: "residual" },
    ];
    if (sides.blocks)
      specs.push({ matrix: sides.blocks, group: "blocks", fixed: { kind: "sequential", low: 0, high: 1 } });
    return new HeatmapState(specs, sliceRows(sides.residual, slice), { ...tab.place.peek(), tensor: sides.tensor });
  }, []);
  useLayoutEffect(() => heatmap.writeAddress(tab, tab.visit.peek()), []);
  const { slices, rows, cols, problem } = sides.residual;
  const strip = { tensor: sides.tensor, shape: [slices, rows, cols], slice, camera: heatmap.camera };
  return (
    <Panels heatmap={heatmap} below={<ImatrixStrip {...strip} left={rulerMargins(heatmap).left} />}>
      {!problem && <Figures {...props} heatmap={heatmap} />}
    </Panels>
  );
}

function Figures({ comparing: { which }, visit, sides, heatmap }: PaneProps & { sides: Sides; heatmap: HeatmapState }) {
  const approved = useSignal(sides.cost <= UNASKED_BYTES);
  const mayStart = useSignal(false); // once the pictures are there, so that they come first
  if (heatmap.readable.every(({ loader }) => loader.coverage.value.is !== "reading")) mayStart.value = true;
  const [wanted, imatrix] = [approved.value && mayStart.value, imatrixInUse()?.id ?? null];
  const { value, progress, cancel, error, retry } = useCall(
    async (options) => (wanted ? call("residual_of", { which, tensor: sides.tensor, imatrix }, options) : null),
    [wanted, imatrix],
  );
  const { rows, cols, slices } = sides.residual;
  const jump = (label: string, to: Position | null) =>
    to && (
      <Button
        onClick={() =>
          visit({
            slice: slices > 1 ? `${Math.floor(to.row / rows)}` : undefined,
            ...around({ row: to.row % rows, col: to.col }, rows, cols),
            scale: heatmap.logarithmic ? "log" : undefined,
            tensor: sides.tensor,
          })
        }
      >
        {label}
      </Button>
    );
  return (
    <section class="residual" aria-label="Error of the whole tensor">
      <div class="heading">
        <h3>Error of the whole tensor</h3>
      </div>
      <div class="scrolling">
        {!approved.value && (
          <Button onClick={() => (approved.value = true)}>Measure it (downloads {sizeText(sides.cost)})</Button>
        )}
        {progress && <Waiting progress={progress} onCancel={cancel} />}
        {error && <p class="failure">{error}</p>}
        {retry && <Button onClick={retry}>Measure again</Button>}
        {value && (
          <>
            <p>
              {value.remark} {value.blocks}
            </p>
            <div class="jumps">
              {jump("Go to largest", value.largest)}
              {jump("Go to first difference", value.first)}
            </div>
            {value.histogram && <ValueBars label="Histogram of the residual" histogram={value.histogram} />}
            {value.first && (
              <dl class="figures">
                {MEASURES.map(
                  ([name, label], i) =>
                    value.figures[i] && (
                      <div key={name}>
                        <dt class="muted">{label}</dt>
                        <dd class="mono">{value.figures[i]}</dd>
                      </div>
                    ),
                )}
              </dl>
            )}
          </>
        )}
      </div>
    </section>
  );
}
