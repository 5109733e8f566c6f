/** The drawing on screen, with pan, zoom, hints and a choice of layer on each open layer group. */

import { type Signal, useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Select, Tooltip } from "../../ui/controls";
import { ARROWS, listen, type Point } from "../../ui/gestures";
import type { Size } from "../../ui/useSize";
import type { Drawing } from "./layout";
import { type Actions, Picture } from "./Picture";
import { CHOOSER } from "./sizes";
import { fitted, panned, readable, revealing, type Viewpoint, zoomed } from "./viewpoint";

export const ALL_LAYERS = -1;
const KEY_STEP = 80; // pixels

interface StageProps {
  drawing: Drawing;
  size: Size;
  viewpoint: Signal<Viewpoint | null>; // null until the user moves it
  actions: Actions;
  onLayer: (node: number, layer: number) => void;
}

export function Stage({ drawing, size, viewpoint, actions, onLayer }: StageProps) {
  const ref = useRef<HTMLDivElement>(null);
  const hint = useSignal<(Point & { text: string }) | null>(null);
  const now = () => viewpoint.value ?? readable(drawing, size);
  const pan = (x: number, y: number) => {
    viewpoint.value = panned(now(), { x, y }, drawing, size);
  };

  useLayoutEffect(() => {
    const element = ref.current as HTMLDivElement;
    const targetAt = ({ x, y }: Point) => {
      const { left, top } = element.getBoundingClientRect();
      return document.elementFromPoint(left + x, top + y)?.closest(".target");
    };
    return listen(element, {
      pan,
      zoom(factor, at = { x: size.width / 2, y: size.height / 2 }) {
        viewpoint.value = factor ? zoomed(now(), factor, at, drawing, size) : fitted(drawing, size);
      },
      hover(at) {
        const text = at && targetAt(at)?.getAttribute("data-hint");
        hint.value = at && text ? { ...at, text } : null;
      },
      // The stage has captured the pointer, so the browser's own click does not reach the node.
      click(at) {
        hint.value = null;
        targetAt(at)?.dispatchEvent(new MouseEvent("click"));
      },
      doubleClick() {},
    });
  }, [drawing, size]);

  const onKeyDown = (event: KeyboardEvent) => {
    const arrow = ARROWS[event.key];
    if (!arrow || event.altKey || event.metaKey) return;
    event.preventDefault();
    pan(-arrow.x * KEY_STEP, -arrow.y * KEY_STEP);
  };
  const onFocusIn = ({ target }: FocusEvent) => {
    if (!(target instanceof Element) || target === ref.current || !target.matches(":focus-visible")) return;
    const { left, top } = (ref.current as HTMLDivElement).getBoundingClientRect();
    const box = target.getBoundingClientRect();
    pan(
      revealing(box.left - left, box.right - left, size.width),
      revealing(box.top - top, box.bottom - top, size.height),
    );
  };

  const picture = useMemo(() => <Picture drawing={drawing} actions={actions} />, [drawing, actions]);
  const { x, y, scale } = now();
  const surface = { role: "application", tabIndex: 0, "aria-label": "Inferred graph", onKeyDown, onFocusIn } as const;
  return (
    <>
      <div class="surface" ref={ref} {...surface}>
        <svg width={size.width} height={size.height} role="none">
          <g transform={`translate(${x} ${y}) scale(${scale})`}>{picture}</g>
        </svg>
      </div>
      <div class="choosers" style={{ transform: `translate(${x}px, ${y}px) scale(${scale})` }} {...{ onFocusIn }}>
        {drawing.boxes.map(({ node, inside, ...box }) => {
          if (!inside || inside.layerGroup.layers.length < 2) return null;
          const { layer, layers } = inside.layerGroup;
          return (
            <div key={node.id} style={{ left: `${box.x + box.width - CHOOSER}px`, top: `${box.y + 2}px` }}>
              <Select
                label={`Layer shown of ${node.title}, ${node.notes.at(-1)}`}
                value={String(layer)}
                options={[
                  [String(ALL_LAYERS), "All layers"],
                  ...layers.map((n): [string, string] => [String(n), `Layer ${n}`]),
                ]}
                onChange={(value) => onLayer(node.id, Number(value))}
              />
            </div>
          );
        })}
      </div>
      {hint.value && (
        <Tooltip x={hint.value.x} y={hint.value.y}>
          <span class="mono">{hint.value.text}</span>
        </Tooltip>
      )}
    </>
  );
}
