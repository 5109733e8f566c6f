/** Under a heatmap: how strongly each column is used, by the imatrix that is open beside the model. */

import { type ReadonlySignal, useSignal } from "@preact/signals";
import { useRef } from "preact/hooks";
import { call } from "../engine/client";
import { imatrixInUse } from "../state/comparing";
import { roundedText } from "../ui/format";
import { prepare, theme } from "../ui/theme";
import { useCall } from "../ui/useCall";
import { useFrames } from "../ui/useFrames";
import type { Camera } from "./camera";
import { perPixel } from "./magnitudes";

const HEIGHT = 34;
const DECADES = 3; // below the greatest in view; importance spans several

interface Props {
  tensor: string;
  shape: number[];
  slice: number | null;
  camera: ReadonlySignal<Camera | null>;
  left: number;
}

export function ImatrixStrip({ tensor, shape, slice, camera, left }: Props) {
  const imatrix = imatrixInUse();
  const { value } = useCall(
    async (options) => imatrix && call("column_importance", { imatrix: imatrix.id, tensor, shape, slice }, options),
    [imatrix, tensor, slice],
  );
  return value ? <Strip key={`${tensor},${slice}`} values={value} camera={camera} left={left} /> : null;
}

function Strip({ values, camera, left }: { values: Float32Array<ArrayBuffer> } & Pick<Props, "camera" | "left">) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const shown = useSignal({ values, camera });
  if (shown.value.values !== values || shown.value.camera !== camera) shown.value = { values, camera };
  useFrames(() => {
    const [view, rms, colours] = [shown.value.camera.value, shown.value.values, theme.value];
    return () => {
      if (!view || !canvas.current) return;
      const { width, cols } = view.frame;
      canvas.current.style.width = `${width}px`;
      const context = prepare(canvas.current, width, HEIGHT);
      const sizes = perPixel({ start: 0, step: 1, rms }, Math.min(width, view.x(cols)), view.col);
      const most = Math.max(...sizes);
      context.fillStyle = colours.warning;
      context.globalAlpha = 0.7;
      for (const [x, size] of sizes.entries()) {
        const share = Math.max(1 + Math.log10(size / most) / DECADES, 0);
        context.fillRect(x, HEIGHT, 1, -share * (HEIGHT - 12));
      }
      context.globalAlpha = 1;
      context.fillStyle = colours.muted;
      const said = rms.length ? `log scale, up to ${roundedText(most)}` : "no data: calibration never reached this";
      context.fillText(`imatrix, ${said}`, 0, 7);
    };
  });
  return (
    <canvas
      ref={canvas}
      class="importance"
      role="img"
      aria-label="Importance of each column"
      style={{ marginLeft: `${left}px`, height: `${HEIGHT}px` }}
    />
  );
}
