/** The visible region, to and from the URL hash. */

import { Camera, type Frame, type Span } from "../../canvas/camera";
import type { Place } from "../../state/place";

function spanOf(text: string | undefined, size: number): Span {
  const [, from, to] = /^(\d*):(\d*)$/.exec(text ?? "") ?? [];
  const start = Math.min(Number(from || 0), size - 1);
  return [start, Math.max(Math.min(to ? Number(to) : size, size), start + 1)];
}

export const cameraAt = (place: Place, frame: Frame) =>
  Camera.showing(frame, spanOf(place.rows, frame.rows), spanOf(place.cols, frame.cols));

/** An axis that is wholly in view is left out. */
export function regionOf(camera: Camera): Pick<Place, "rows" | "cols"> {
  const text = (start: number, stop: number, size: number) => {
    const span = [Math.round(start), Math.min(Math.round(stop), size)];
    return span[0] === 0 && span[1] === size ? undefined : span.join(":");
  };
  const { frame } = camera;
  return {
    rows: text(camera.top, camera.row(frame.height), frame.rows),
    cols: text(camera.left, camera.col(frame.width), frame.cols),
  };
}
