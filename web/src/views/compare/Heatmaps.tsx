/** The panels of a Lockstep, each with its value at the cursor, and a line that says how exact they are. */

import "./heatmaps.css";
import { useComputed } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { paint } from "../../canvas/paint";
import { NAN_COLOUR, paletteOf, type Scale, stops } from "../../canvas/scale";
import { steer, steerByKey } from "../../canvas/steering";
import { prepare, theme } from "../../canvas/theme";
import { useFrames } from "../../canvas/useFrames";
import type { Drawing } from "../../engine/calls.gen";
import { Button, Select, Swatch, Waiting } from "../../ui/controls";
import { roundedText, sizeText } from "../../ui/format";
import { useSize } from "../../ui/useSize";
import { Formula } from "../tensor/Formula";
import { drawCursor, drawOutlines, drawRings } from "../tensor/marks";
import { drawColumnRuler, drawRowRuler } from "../tensor/rulers";
import { Lockstep, type Panel } from "./lockstep";

const TOP = 20;

export const leftMargin = (lock: Lockstep) => 14 + 7 * String(lock.size.rows).length;

interface Props {
  lock: Lockstep;
  /** Drawn under each picture. */
  below?: ComponentChildren;
  /** Takes the cell of the grid after the last panel. */
  children?: ComponentChildren;
}

export function Heatmaps({ lock, below, children }: Props) {
  useLayoutEffect(() => lock.start(), [lock]);
  const cells = lock.panels.length + (children ? 1 : 0);
  return (
    <div class="heatmaps">
      <div class="panels" style={{ "--columns": cells === 4 ? 2 : Math.min(cells, 3) }}>
        {lock.panels.map((panel, index) => (
          <section key={panel.drawing.key} aria-label={panel.drawing.title}>
            <Heading panel={panel} />
            {panel.drawing.problem ? (
              <p class="problem">{panel.drawing.problem}</p>
            ) : (
              <Picture lock={lock} panel={panel} />
            )}
            {below}
            <Readout lock={lock} index={index} />
          </section>
        ))}
        {children}
      </div>
      <Status lock={lock} />
    </div>
  );
}

/** One matrix, with a choice of slice if it has several. */
export function Heatmap({
  drawing,
  slice = 0,
  fixed,
  log,
}: {
  drawing: Drawing;
  slice?: number;
  fixed?: Scale;
  log?: boolean;
}) {
  const lock = useMemo(
    () => new Lockstep([{ drawing, group: "", fixed }], slice, log ? { scale: "log" } : {}),
    [drawing.key, slice],
  );
  return <Heatmaps key={`${slice},${drawing.key}`} lock={lock} />;
}

function Heading({ panel: { drawing, scale } }: { panel: Panel }) {
  const gradient = stops(scale.value, theme.value).map(([colour, place]) => `${colour} ${100 * place}%`);
  return (
    <div class="heading">
      <h3 class="clip">{drawing.title}</h3>
      {drawing.type && (
        <span class="mono">
          <Swatch colour={drawing.colour}>{drawing.type}</Swatch>
        </span>
      )}
      <span class="muted clip which">{drawing.detail}</span>
      {!drawing.problem && (
        <span class="range muted">
          {roundedText(scale.value.low, 2)}
          <i class="ramp" style={{ background: `linear-gradient(90deg, ${gradient.join()})` }} />
          {roundedText(scale.value.high, 2)}
        </span>
      )}
    </div>
  );
}

function Picture({ lock, panel }: { lock: Lockstep; panel: Panel }) {
  const frame = useRef<HTMLDivElement>(null);
  const heat = useRef<HTMLCanvasElement>(null);
  const overlay = useRef<HTMLCanvasElement>(null);
  const size = useSize(frame);
  const left = leftMargin(lock);
  useLayoutEffect(() => {
    if (panel === lock.live[0]) lock.resize(size.width - left, size.height - TOP);
  }, [size]);
  useEffect(() => steer(heat.current as HTMLElement, lock), []);

  const palette = useComputed(() => paletteOf(panel.scale.value, theme.value));
  useFrames(() => {
    const [camera, pictures, colours] = [lock.camera.value, panel.loader.pictures.value, palette.value];
    return () => camera && heat.current && paint(heat.current, camera, pictures, colours);
  });
  useFrames(() => {
    const [camera, focus, pin] = [lock.camera.value, lock.focus, lock.pin.value];
    const rest = { theme: theme.value, pictures: panel.loader.pictures.value, outliersFrom: panel.outliersFrom.value };
    return () => {
      if (!camera || !overlay.current) return;
      const scene = { ...rest, camera, pin, tokens: new Map<number, string>() };
      const context = prepare(overlay.current, overlay.current.clientWidth, overlay.current.clientHeight);
      context.translate(left, TOP);
      drawColumnRuler(context, scene);
      drawRowRuler(context, scene, false);
      context.beginPath();
      context.rect(
        0,
        0,
        Math.min(camera.x(lock.size.cols), camera.frame.width),
        Math.min(camera.y(lock.size.rows), camera.frame.height),
      );
      context.clip();
      if (panel.drawing.block > 1) drawOutlines(context, scene, panel.drawing);
      if (!panel.fixed && lock.size.rows > 1) drawRings(context, scene);
      for (const cell of [pin, focus])
        if (cell) drawCursor(context, scene, cell, panel.drawing.sub_block, cell === pin);
    };
  });

  const { width = 0, height = 0 } = lock.camera.value?.frame ?? {};
  return (
    <div class="plot" ref={frame}>
      <canvas
        ref={heat}
        class="heat"
        style={{ left: `${left}px`, top: `${TOP}px`, width: `${width}px`, height: `${height}px` }}
        tabIndex={0}
        aria-label={`Heatmap of ${panel.drawing.title}`}
        onKeyDown={(event) => steerByKey(event, lock)}
      />
      <canvas ref={overlay} class="overlay" />
    </div>
  );
}

function Readout({ lock, index }: { lock: Lockstep; index: number }) {
  const readout = lock.readout.value;
  const value = readout?.values[index];
  const stored = lock.panels[index]?.drawing.type ? value?.stored : null;
  const hasMoved =
    stored &&
    (stored.text !== value?.text ||
      stored.col !== readout?.cell.col ||
      stored.row % lock.size.rows !== readout.cell.row);
  return (
    <output class="mono" style={{ paddingLeft: `${leftMargin(lock)}px` }}>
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

function Status({ lock }: { lock: Lockstep }) {
  const [camera, loaders] = [lock.camera.value, lock.live.map(({ loader }) => loader)];
  const states = loaders.map(({ coverage }) => coverage.value);
  const each = (act: (loader: (typeof loaders)[number]) => void) => () => loaders.forEach(act);
  const done = states.map((state) => (state.is === "reading" ? state.fraction : 1));
  const cost = Math.max(0, ...states.map((state) => (state.is === "costly" ? state.bytes : 0)));
  const failure = states.find((state) => state.is === "failed");
  const { row, col } = camera?.steps ?? { row: 1, col: 1 };
  const exact = row * col > 1 ? `Exact: largest of each ${row} × ${col}` : "Every weight shown";
  const isSampled = loaders.some(({ covering }) => covering.value[0]?.exact === false);
  if (!camera || !loaders.length) return null;
  return (
    <div class="toolbar legend muted">
      {lock.live.some(({ fixed }) => !fixed) && (
        <Select
          label="Colour scale"
          value={lock.logarithmic.value ? "log" : "linear"}
          options={[
            ["linear", "Linear"],
            ["log", "Log magnitude"],
          ]}
          onChange={(kind) => (lock.logarithmic.value = kind === "log")}
        />
      )}
      <Button onClick={() => lock.move((now) => now.zoomed(0))}>Fit</Button>
      <Swatch colour={NAN_COLOUR}>NaN</Swatch>
      {lock.size.rows > 1 && lock.live.some(({ fixed }) => !fixed) && <span class="ring">outlier</span>}
      <span class="spacer" />
      <span class="clip">
        {states.every(({ is }) => is === "exact")
          ? exact
          : isSampled
            ? "Sampled: only some rows"
            : "Not yet in full detail"}
      </span>
      {states.some(({ is }) => is === "reading") && (
        <Waiting
          progress={{ doing: "Reading", fraction: done.reduce((sum, part) => sum + part) / done.length }}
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
    </div>
  );
}
