/** The picture of one panel, and a second canvas over it for everything that is drawn on and around it. */

import "./heatmap.css";
import { type ReadonlySignal, useComputed } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { prepare, theme } from "../ui/theme";
import { useFrames } from "../ui/useFrames";
import { useSize } from "../ui/useSize";
import { drawLine } from "./line";
import { drawOverlay } from "./overlay";
import { paint } from "./paint";
import { paletteOf } from "./scale";
import type { Annotations, Margins } from "./scene";
import type { HeatmapState, Panel } from "./state";
import { steer, steerByKey } from "./steering";

interface Props {
  heatmap: HeatmapState;
  panel: Panel;
  label: string;
  margins: Margins;
  annotations?: ReadonlySignal<Annotations>;
  /** Unless `finished`, some of it is still in its old colours. */
  onPaint?: (finished: boolean) => void;
  children?: ComponentChildren;
}

export function Plot({ heatmap, panel, label, margins, annotations, onPaint, children }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const heat = useRef<HTMLCanvasElement>(null);
  const overlay = useRef<HTMLCanvasElement>(null);
  const size = useSize(frame);
  const [width, height] = [size.width - margins.left - margins.right, size.height - margins.top - margins.bottom];
  useLayoutEffect(() => {
    if (panel === heatmap.readable[0]) heatmap.resize(width, height);
  }, [width, height, size.ratio]);
  useEffect(() => steer(heat.current as HTMLElement, heatmap), []);

  const palette = useComputed(() => paletteOf(panel.scale.value, theme.value));
  useFrames(() => {
    const [camera, pictures] = [heatmap.camera.value, panel.loader.pictures.value];
    const [scale, colours] = [panel.scale.value, theme.value];
    return () => {
      if (!camera || !heat.current) return;
      if (heatmap.line)
        drawLine(prepare(heat.current, camera.frame.width, camera.frame.height), camera, pictures, scale, colours);
      const finished = heatmap.line || paint(heat.current, camera, pictures, palette.value);
      onPaint?.(finished);
      return finished;
    };
  });

  useFrames(() => {
    const camera = heatmap.camera.value;
    const scene = {
      ...annotations?.value,
      theme: theme.value,
      pictures: panel.loader.pictures.value,
      exact: panel.loader.exact.value,
      scale: panel.scale.value,
      outliersFrom: panel.fixed ? Infinity : panel.outliersFrom.value,
      hovered: heatmap.hovered,
      pin: heatmap.pin.value,
    };
    return () => {
      if (!camera || !overlay.current) return;
      const context = prepare(overlay.current, overlay.current.clientWidth, overlay.current.clientHeight);
      drawOverlay(context, heatmap, panel.matrix, { ...scene, camera, margins });
    };
  });

  const box = { left: `${margins.left}px`, top: `${margins.top}px`, width: `${width}px`, height: `${height}px` };
  return (
    <div class="plot" ref={frame}>
      <canvas
        ref={heat}
        class="heat"
        style={box}
        tabIndex={0}
        aria-label={label}
        onKeyDown={(event) => steerByKey(event, heatmap)}
      />
      <canvas ref={overlay} class="overlay" />
      {children}
    </div>
  );
}
