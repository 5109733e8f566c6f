/** Positions. An open layer group is laid out first, and then takes part in the whole as one large node. */

import { Graph, layout } from "@dagrejs/dagre";
import type { Diagram, GraphEdge, GraphNode, ModelGraph, OpenLayerGroup } from "../../engine/calls.gen";
import type { Point } from "../../ui/gestures";
import { CHOOSER, type Extent, extentOf, LETTER } from "./sizes";

const MARGIN = 14;
const APART = 16;
/** How far outside the flow each kind of bypass runs. Other edges go through it. */
export const LANES = { flow: 0, side: 0, residual: 16, tie: 24 };

export interface Box extends Point, Extent {
  node: GraphNode;
  inside?: Drawing & Point & { layerGroup: OpenLayerGroup };
}

export interface Line {
  edge: GraphEdge;
  points: Point[];
  label: Point;
}

export interface Drawing extends Extent {
  boxes: Box[];
  lines: Line[];
}

function boxOf(node: GraphNode, layerGroup: OpenLayerGroup | undefined): Box {
  const closed = { node, x: 0, y: 0, ...extentOf(node) };
  if (!layerGroup) return closed;
  const drawing = arrange(layerGroup.diagram, []);
  const width = Math.max(drawing.width, closed.width + CHOOSER);
  const inside = { ...drawing, layerGroup, x: (width - drawing.width) / 2, y: closed.height };
  return { ...closed, width, height: closed.height + drawing.height, inside };
}

const middleOf = (box: Box) => box.y + box.height / 2;

function flowing(boxes: Box[], edges: GraphEdge[]): Drawing {
  // Bypasses are routed afterwards, since they would pull the main line of nodes aside.
  const direct = edges.filter(({ kind }) => !LANES[kind]);
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ ranksep: 20, nodesep: 20, edgesep: 18, marginy: MARGIN });
  for (const { node, width, height } of boxes) graph.setNode(String(node.id), { width, height });
  direct.forEach(({ source, target, kind, label }, index) => {
    const size = label ? { width: label.length * LETTER, height: 12, labelpos: "c" } : {};
    graph.setEdge(String(source), String(target), { ...size, weight: kind === "flow" ? 4 : 1 }, String(index));
  });
  layout(graph);

  // dagre puts the first of several branches on the right, so every x is mirrored.
  const placed = boxes.map((box) => {
    const { x, y } = graph.node(String(box.node.id));
    return { ...box, x: -x - box.width / 2, y: y - box.height / 2 };
  });
  const byId = new Map(placed.map((box) => [box.node.id, box]));
  const endsOf = (edge: GraphEdge) => [byId.get(edge.source), byId.get(edge.target)] as [Box, Box];
  // An edge runs straight past the tallest box of a rank, and bends only between ranks.
  const reach = (y: number) =>
    Math.max(0, ...placed.filter((box) => Math.abs(middleOf(box) - y) < 1).map(({ height }) => height / 2));
  const lines = direct.map((edge, index): Line => {
    const { points, x = 0, y = 0 } = graph.edge(String(edge.source), String(edge.target), String(index));
    const between = points.slice(1, -1).map((point: Point) => ({ x: -point.x, y: point.y }));
    const [source, target] = endsOf(edge);
    const start = { x: across(source, between[0]), y: source.y + source.height };
    const end = { x: across(target, between.at(-1)), y: target.y };
    const leaving = { x: start.x, y: middleOf(source) + reach(middleOf(source)) };
    const arriving = { x: end.x, y: middleOf(target) - reach(middleOf(target)) };
    const passing = between.flatMap(({ x, y }: Point) => [-1, 1].map((sign) => ({ x, y: y + sign * reach(y) })));
    const last = arriving.y < end.y - MARGIN ? [arriving, end] : [end];
    return { edge, points: [start, leaving, ...passing, ...last], label: { x: -x, y } };
  });
  for (const edge of edges.filter(({ kind }) => LANES[kind])) {
    lines.push({ edge, points: bypass(edge, ...endsOf(edge), placed, lines), label: { x: 0, y: 0 } });
  }
  const xs = spread(placed, lines, () => true);
  const left = Math.min(...xs) - MARGIN;
  const width = Math.max(...xs) + MARGIN - left;
  return moved({ boxes: placed, lines, width, height: graph.graph().height }, { x: -left, y: 0 });
}

/** Out of one box, along a lane clear of everything between, and into the other's side. */
function bypass({ kind }: GraphEdge, source: Box, target: Box, boxes: Box[], lines: Line[]): Point[] {
  const [top, bottom] = [Math.min(middleOf(source), middleOf(target)), Math.max(middleOf(source), middleOf(target))];
  const xs = spread(
    boxes.filter(({ y, height }) => y <= bottom && y + height >= top),
    lines,
    (y) => y > top && y < bottom,
  );
  const inTheWay = (side: number) =>
    [source, target].flatMap((end) =>
      boxes.filter(
        (box) => Math.sign(box.x - end.x) === side && Math.abs(middleOf(box) - middleOf(end)) < box.height / 2,
      ),
    ).length;
  const right = inTheWay(1) < inTheWay(-1);
  const lane = right ? Math.max(...xs) + LANES[kind] : Math.min(...xs) - LANES[kind];
  const side = (box: Box) => ({ x: box.x + (right ? box.width : 0), y: middleOf(box) });
  // A residual forks below its source, whose side the one before it may have entered.
  const start =
    kind === "residual" ? { x: source.x + source.width / 2, y: source.y + source.height + 5 } : side(source);
  return [start, { x: lane, y: start.y }, { x: lane, y: middleOf(target) }, side(target)];
}

/** The x of every box's sides, and of the lines and labels at the heights that count. */
function spread(boxes: Box[], lines: Line[], counts: (y: number) => boolean): number[] {
  const ofLine = ({ edge, points, label }: Line) => {
    const half = (edge.label.length * LETTER) / 2;
    const sides = half ? [-half, half].map((dx) => ({ x: label.x + dx, y: label.y })) : [];
    return [...points, ...sides].filter(({ y }) => counts(y)).map(({ x }) => x);
  };
  return [...boxes.flatMap(({ x, width }) => [x, x + width]), ...lines.flatMap(ofLine)];
}

function moved(drawing: Drawing, by: Point): Drawing {
  const move = <T extends Point>(point: T): T => ({ ...point, x: point.x + by.x, y: point.y + by.y });
  const lines = drawing.lines.map(({ edge, points, label }) => ({
    edge,
    points: points.map(move),
    label: move(label),
  }));
  return { ...drawing, boxes: drawing.boxes.map(move), lines };
}

/** Where an edge meets the top or bottom of a box: towards its next point, but clear of the corners. */
function across(box: Box, towards: Point | undefined): number {
  const middle = box.x + box.width / 2;
  const reach = Math.max(box.width / 2 - 24, 0) * 0.6;
  return Math.min(Math.max(towards?.x ?? middle, middle - reach), middle + reach);
}

/** The sets of boxes that edges join, the largest first. */
function islands(boxes: Box[], edges: GraphEdge[]): Box[][] {
  const islandOf = new Map(boxes.map((box) => [box.node.id, [box]]));
  for (const { source, target } of edges) {
    const [kept, joined] = [islandOf.get(source), islandOf.get(target)] as [Box[], Box[]];
    if (kept === joined) continue;
    kept.push(...joined);
    for (const { node } of joined) islandOf.set(node.id, kept);
  }
  const inOrder = (island: Box[]) => island.sort((a, b) => a.node.id - b.node.id);
  return [...new Set(islandOf.values())].map(inOrder).sort((a, b) => b.length - a.length);
}

/** Whatever is not joined to the main flow stands in a column beside it. */
function arrange({ nodes, edges }: Diagram, opened: OpenLayerGroup[]): Drawing {
  const layerGroups = new Map(opened.map((layerGroup) => [layerGroup.node, layerGroup]));
  const boxes = nodes.map((node) => boxOf(node, layerGroups.get(node.id)));
  const whole: Drawing = { boxes: [], lines: [], width: 0, height: 0 };
  const corner = { x: 0, y: 0 };
  for (const island of islands(boxes, edges)) {
    const ids = new Set(island.map(({ node }) => node.id));
    const own = edges.filter(({ source }) => ids.has(source));
    const part = moved(flowing(island, own), corner);
    whole.boxes.push(...part.boxes);
    whole.lines.push(...part.lines);
    whole.width = Math.max(whole.width, corner.x + part.width);
    whole.height = Math.max(whole.height, corner.y + part.height);
    if (own.length && !corner.x) corner.x = part.width + APART;
    else corner.y += part.height - MARGIN;
  }
  return whole;
}

export const drawingOf = (graph: ModelGraph) => arrange(graph.top, graph.opened);
