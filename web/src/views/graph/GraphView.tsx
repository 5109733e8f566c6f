import "./graph.css";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { LayerGroupChoice } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { Button, Waiting } from "../../ui/controls";
import { save } from "../../ui/save";
import { useCall } from "../../ui/useCall";
import { useSize } from "../../ui/useSize";
import { svgFile } from "./file";
import { type Box, drawingOf } from "./layout";
import type { Actions } from "./Picture";
import { ALL_LAYERS, Stage } from "./Stage";
import { fitted, readable, revealing, type Viewpoint, zoomed } from "./viewpoint";

export function GraphView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const opened = tab.keep<LayerGroupChoice[] | null>(`graph.opened.${model.id}`, null);
  const viewpoint = tab.keep<Viewpoint | null>(`graph.viewpoint.${model.id}`, null);
  const loading = useCall(
    (options) => call("model_graph", { model: model.id, opened: opened.value }, options),
    [opened.value],
  );
  const graph = loading.value;
  const drawing = useMemo(() => graph && drawingOf(graph), [graph]);
  const frame = useRef<HTMLDivElement>(null);
  const size = useSize(frame);

  // A layer group that changes stays where it was on screen, and the rest moves around it.
  const anchor = useRef<Box | null>(null);
  useLayoutEffect(() => {
    const [before, from] = [anchor.current, viewpoint.value];
    const after = drawing?.boxes.find(({ node }) => node.id === before?.node.id);
    anchor.current = null;
    if (!before || !after || !from) return;
    const { scale } = from;
    const left = from.x + (before.x + (before.width - after.width) / 2) * scale;
    const top = from.y + before.y * scale;
    const opening = after.inside && !before.inside;
    const dx = opening ? revealing(left, left + after.width * scale, size.width) : 0;
    const dy = opening ? revealing(top, top + after.height * scale, size.height) : 0;
    viewpoint.value = { x: left + dx - after.x * scale, y: top + dy - after.y * scale, scale };
  }, [drawing]);

  const change = (node: number, choice: LayerGroupChoice | null) => {
    if (!graph || !drawing) return;
    anchor.current = drawing.boxes.find((box) => box.node.id === node) ?? null;
    viewpoint.value ??= readable(drawing, size);
    const before = opened.value ?? graph.opened.map(({ node, layer }) => ({ node, layer }));
    opened.value = [...before.filter((layerGroup) => layerGroup.node !== node), ...(choice ? [choice] : [])];
  };
  const actions = useMemo<Actions>(
    () => ({
      toggle: ({ node, inside }) => change(node.id, inside ? null : { node: node.id, layer: ALL_LAYERS }),
      open: (tensor) => go(tab, { view: "tensor", tensor }),
    }),
    [drawing, size],
  );
  const fit = () => {
    if (drawing) viewpoint.value = fitted(drawing, size);
  };
  const zoom = (factor: number) => {
    const middle = { x: size.width / 2, y: size.height / 2 };
    if (drawing) viewpoint.value = zoomed(viewpoint.value ?? readable(drawing, size), factor, middle, drawing, size);
  };

  return (
    <div class="graph">
      <div class="toolbar">
        <h2>Inferred graph</h2>
        <span class="muted clip">
          The file holds no graph: this follows from tensor names and shapes. n and m are sequence lengths.
        </span>
        <span class="spacer" />
        {loading.progress && <Waiting progress={loading.progress} onCancel={loading.cancel} />}
        <Button label="Zoom out" disabled={!drawing} onClick={() => zoom(1 / 1.5)}>
          −
        </Button>
        <Button label="Zoom in" disabled={!drawing} onClick={() => zoom(1.5)}>
          +
        </Button>
        <Button disabled={!drawing} onClick={fit}>
          Fit
        </Button>
        <Button
          disabled={!drawing}
          onClick={() => graph && drawing && save(svgFile(drawing, graph.caption), `${model.name}.graph.svg`)}
        >
          Export SVG
        </Button>
      </div>
      <div class="frame" ref={frame}>
        {drawing && size.width > 0 && (
          <Stage {...{ drawing, size, viewpoint, actions }} onLayer={(node, layer) => change(node, { node, layer })} />
        )}
        {loading.retry && (
          <div class="centred">
            <p role="alert">{loading.error}</p>
            <Button onClick={loading.retry}>Try again</Button>
          </div>
        )}
      </div>
    </div>
  );
}
