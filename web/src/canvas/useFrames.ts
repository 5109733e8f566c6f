import { useSignalEffect } from "@preact/signals";

/** `plan` reads signals and returns what to draw. When they change, that is drawn once, in the next frame. */
export function useFrames(plan: () => () => void): void {
  useSignalEffect(() => {
    const frame = requestAnimationFrame(plan());
    return () => cancelAnimationFrame(frame);
  });
}
