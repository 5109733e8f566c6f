/** The drawing as SVG. Every style is an attribute, so that the same markup stands alone as a file. */

import type { ComponentChildren } from "preact";
import type { GraphRow } from "../../engine/calls.gen";
import { plural } from "../../ui/format";
import { theme } from "../../ui/theme";
import type { Box, Drawing, Line } from "./layout";
import { arrowOf } from "./paths";
import { HEAD, LINE, PAD, SWATCH, tabStops, typeWidth } from "./sizes";

export const SANS = "Inter, system-ui, sans-serif";
const MONO = "'JetBrains Mono', ui-monospace, monospace";
const DASHES = { flow: undefined, residual: undefined, side: "4 3", tie: "1 4" };
const RADIUS = 5;

export interface Actions {
  toggle(box: Box): void;
  open(tensor: string): void;
}

interface PictureProps {
  drawing: Drawing;
  actions?: Actions; // none in a file
}

export function Picture({ drawing, actions }: PictureProps) {
  return (
    <g font-family={SANS} font-size="11" fill={theme.value.text}>
      {drawing.lines.map((line, index) => (
        <Arrow key={index} line={line} />
      ))}
      {drawing.lines.map((line, index) => line.edge.label && <Shape key={index} line={line} />)}
      {drawing.boxes.map((box) => (
        <g key={box.node.id} transform={`translate(${box.x} ${box.y})`}>
          {box.node.kind === "operation" || box.node.kind === "port" ? (
            <Pill box={box} />
          ) : (
            <Card box={box} actions={actions} />
          )}
        </g>
      ))}
    </g>
  );
}

function Arrow({ line }: { line: Line }) {
  const { edge } = line;
  const colour = edge.kind === "residual" ? theme.value.accent : theme.value.muted;
  const { shaft, tip } = arrowOf(line);
  return (
    <g opacity="0.75">
      <path d={shaft} fill="none" stroke={colour} stroke-dasharray={DASHES[edge.kind]} stroke-linecap="round" />
      <path d={tip} fill={colour} />
    </g>
  );
}

function Shape({ line: { edge, label } }: { line: Line }) {
  const { page, muted } = theme.value;
  const width = edge.label.length * 6 + 4;
  return (
    <>
      <rect x={label.x - width / 2} y={label.y - 6} width={width} height="11" fill={page} />
      <text x={label.x} y={label.y + 3} text-anchor="middle" font-family={MONO} font-size="10" fill={muted}>
        {edge.label}
      </text>
    </>
  );
}

function Pill({ box: { node, width, height } }: { box: Box }) {
  const { page, bar, line, muted } = theme.value;
  const port = node.kind === "port";
  const size = node.title.length === 1 ? 14 : 11;
  return (
    <>
      <rect width={width} height={height} rx={height / 2} fill={port ? bar : page} stroke={port ? line : muted} />
      <text x={width / 2} y="15" text-anchor="middle" font-size={size}>
        {node.title}
      </text>
    </>
  );
}

interface TargetProps {
  label: string;
  run?: () => void;
  expanded?: boolean;
  focusable?: boolean;
  area: { y: number; width: number; height: number };
  children?: ComponentChildren;
}

function Target({ label, run, expanded, focusable = true, area, children }: TargetProps) {
  if (!run) return <>{children}</>;
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    run();
  };
  const access = focusable ? ({ role: "button", tabindex: 0, "aria-expanded": expanded } as const) : {};
  return (
    <g class="target" data-hint={label} {...access} {...{ onClick: run, onKeyDown }}>
      {focusable && <title>{label}</title>}
      <rect {...area} rx={RADIUS} fill="transparent" />
      {children}
    </g>
  );
}

const rowLabel = ({ tensor, count }: GraphRow) =>
  count > 1 ? `${tensor}, first of ${plural(count, "tensor")}` : tensor;

function Card({ box, actions }: { box: Box; actions?: Actions }) {
  const { node, width, height, inside } = box;
  const { page, line, muted, accent, dark } = theme.value;
  const [layerGroup, unknown] = [node.kind === "layer_group", node.kind === "unknown"];
  const tint = layerGroup ? accent : unknown ? muted : node.colour;
  const top = HEAD + 2 + node.notes.length * LINE;
  const first = node.rows[0];
  const run = actions && (layerGroup ? () => actions.toggle(box) : first && (() => actions.open(first.tensor)));
  const label = layerGroup ? [node.title, ...node.notes].join(", ") : first ? rowLabel(first) : "";
  const dashes = unknown ? "4 3" : undefined;
  return (
    <>
      {layerGroup && !inside && (
        <rect x="3" y="3" width={width} height={height} rx={RADIUS} fill={page} stroke={line} />
      )}
      <rect width={width} height={height} rx={RADIUS} fill={page} />
      <rect
        width={width}
        height={HEAD}
        rx={RADIUS}
        fill={tint}
        opacity={(dark ? 0.32 : 0.2) * (layerGroup || unknown ? 0.6 : 1)}
      />
      <rect
        width={width}
        height={height}
        rx={RADIUS}
        fill="none"
        stroke={tint}
        stroke-opacity="0.55"
        stroke-dasharray={dashes}
      />
      <Target
        label={label}
        run={run}
        expanded={Boolean(inside)}
        focusable={layerGroup}
        area={{ y: 0, width, height: inside ? HEAD : top }}
      >
        {layerGroup && <path d={inside ? "M8 9h8l-4 5z" : "M10 7v8l5 -4z"} />}
        <text x={layerGroup ? 22 : PAD} y="15" font-size="11.5" font-weight="600">
          {node.title}
        </text>
        <text x={width - PAD} y="15" text-anchor="end" font-family={MONO}>
          {node.name}
        </text>
        {node.notes.map((note, index) => (
          <text key={note} x={PAD} y={HEAD + 15 + index * LINE} fill={muted}>
            {note}
          </text>
        ))}
      </Target>
      {node.rows.map((row, index) => (
        <g key={row.tensor} transform={`translate(0 ${top + index * LINE})`} font-family={MONO}>
          <Target
            label={rowLabel(row)}
            run={actions && (() => actions.open(row.tensor))}
            area={{ y: 0, width, height: LINE }}
          >
            <Row row={row} stops={tabStops(node.rows)} />
          </Target>
        </g>
      ))}
      {inside && (
        <g transform={`translate(${inside.x} ${inside.y})`}>
          <Picture drawing={inside} actions={actions} />
        </g>
      )}
    </>
  );
}

function Row({ row, stops: [shape, types] }: { row: GraphRow; stops: [number, number, number] }) {
  const start = (index: number) => row.types.slice(0, index).reduce((x, { name }) => x + typeWidth(name), types);
  return (
    <>
      <text x={PAD} y="13" fill={theme.value.muted}>
        {row.label}
      </text>
      <text x={shape} y="13">
        {row.shape}
      </text>
      {row.types.map(({ name, colour }, index) => (
        <g key={name}>
          <rect x={start(index)} y="5" width="8" height="8" rx="2" fill={colour} />
          <text x={start(index) + SWATCH} y="13">
            {name}
          </text>
        </g>
      ))}
    </>
  );
}
