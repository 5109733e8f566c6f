import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

/** In CSS pixels, with the device pixels that each one holds. */
export interface Size {
  width: number;
  height: number;
  ratio: number;
}

export function useSize(ref: RefObject<HTMLElement | null>): Size {
  const [size, setSize] = useState<Size>({ width: 0, height: 0, ratio: 1 });
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    const measure = () => {
      const now = { width: element.clientWidth, height: element.clientHeight, ratio: devicePixelRatio };
      setSize((old) => (old.width === now.width && old.height === now.height && old.ratio === now.ratio ? old : now));
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    // Moving to another screen changes the ratio but not the size.
    const screen = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
    screen.addEventListener("change", measure);
    measure();
    return () => {
      observer.disconnect();
      screen.removeEventListener("change", measure);
    };
  }, [size.ratio]);
  return size;
}
