import { useSignalEffect } from "@preact/signals";

/**
 * `plan` reads signals and returns what to draw. When they change, that is drawn in the next frame,
 * and again in the one after for as long as it returns false.
 */
export function useFrames(plan: () => () => unknown): void {
  useSignalEffect(() => {
    const draw = plan();
    let frame = requestAnimationFrame(function next() {
      if (draw() === false) frame = requestAnimationFrame(next);
    });
    return () => cancelAnimationFrame(frame);
  });
}
