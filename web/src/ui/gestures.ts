/** Mouse, touch, wheel and keys on an element, as pans and zooms in view space. */

export interface Point {
  x: number;
  y: number;
}

export interface Gestures {
  pan(dx: number, dy: number): void;
  zoom(factor: number, at?: Point): void;
  hover(at: Point | null): void;
  click(at: Point): void;
  doubleClick(at: Point): void;
}

const CLICK_SLOP = 4; // pixels
const KEY_ZOOM: Record<string, number> = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, "0": 0 };
export const ARROWS: Record<string, Point> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

/** Returns a function that stops listening. */
export function listen(element: HTMLElement, gestures: Gestures): () => void {
  const stop = new AbortController();
  const on = <Name extends keyof HTMLElementEventMap>(name: Name, run: (event: HTMLElementEventMap[Name]) => void) =>
    element.addEventListener(name, run, { signal: stop.signal, passive: false });
  const point = (event: MouseEvent): Point => {
    const box = element.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  };
  const down = new Map<number, Point>();
  let travelled = 0;

  on("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    travelled = down.size ? Infinity : 0;
    down.set(event.pointerId, point(event));
  });
  on("pointermove", (event) => {
    const now = point(event);
    const before = down.get(event.pointerId);
    if (!before) return gestures.hover(now);
    const other = [...down.values()].find((finger) => finger !== before);
    down.set(event.pointerId, now);
    travelled += Math.hypot(now.x - before.x, now.y - before.y);
    if (other) {
      const apart = (finger: Point) => Math.max(Math.hypot(finger.x - other.x, finger.y - other.y), 1);
      gestures.zoom(apart(now) / apart(before), other);
    } else if (travelled > CLICK_SLOP) {
      gestures.hover(null);
      gestures.pan(now.x - before.x, now.y - before.y);
    }
  });
  on("pointerup", (event) => {
    if (down.delete(event.pointerId) && travelled <= CLICK_SLOP) gestures.click(point(event));
    else gestures.hover(point(event));
  });
  on("dragstart", (event) => event.preventDefault()); // a text selection around the element would steal the drag
  on("pointercancel", (event) => down.delete(event.pointerId));
  on("pointerleave", () => gestures.hover(null));
  on("dblclick", (event) => gestures.doubleClick(point(event)));
  on("wheel", (event) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) gestures.pan(-event.deltaX * unit, 0);
    // A pinch on a touchpad arrives as a wheel with Ctrl held, in much smaller steps.
    else gestures.zoom(2 ** ((-event.deltaY * unit) / (event.ctrlKey ? 60 : 250)), point(event));
  });
  on("keydown", (event) => {
    const factor = KEY_ZOOM[event.key];
    if (factor === undefined || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    gestures.zoom(factor);
  });
  return () => stop.abort();
}
