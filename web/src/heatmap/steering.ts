/** What the pointer and the keys do to a heatmap. */

import { giveWayToDrawing } from "../engine/pool";
import { ARROWS, listen } from "../ui/gestures";
import type { HeatmapState } from "./state";

const KEY_PAN = 80; // pixels

/** Returns a function that stops listening. */
export function steer(element: HTMLElement, view: HeatmapState): () => void {
  return listen(element, {
    pan: (dx, dy) => {
      giveWayToDrawing();
      view.move((camera) => camera.panned(dx, dy));
    },
    zoom: (factor, at) => view.move((camera) => camera.zoomed(factor, at?.x, at?.y)),
    hover: (at) => (view.pointer.value = at),
    click: ({ x, y }) => {
      const [cell, pin] = [view.camera.value?.cellAt(x, y) ?? null, view.pin.value];
      view.pin.value = cell?.row === pin?.row && cell?.col === pin?.col ? null : cell;
    },
    doubleClick: ({ x, y }) => view.move((camera) => camera.zoomed(4, x, y)),
  });
}

/** Enter pins the middle weight and Escape lets go. Arrows move the pin, or the view if there is none. */
export function steerByKey(event: KeyboardEvent, view: HeatmapState): void {
  const [arrow, pin, camera] = [ARROWS[event.key], view.pin.value, view.camera.value];
  if (!camera || event.altKey || event.metaKey) return;
  const { rows, cols } = camera;
  if (event.key === "Enter") {
    view.pin.value = { row: Math.floor((rows[0] + rows[1]) / 2), col: Math.floor((cols[0] + cols[1]) / 2) };
  } else if (event.key === "Escape") {
    view.pin.value = null;
  } else if (arrow && pin && !event.shiftKey) {
    const within = (at: number, size: number) => Math.min(Math.max(at, 0), size - 1);
    const next = {
      row: within(pin.row + arrow.y, camera.frame.rows),
      col: within(pin.col + arrow.x, camera.frame.cols),
    };
    view.pointer.value = null;
    view.pin.value = next;
    if (!camera.shows(next)) view.move(() => camera.centredOn(next.row, next.col));
  } else if (arrow) {
    view.move(() => camera.panned(-KEY_PAN * arrow.x, -KEY_PAN * arrow.y));
  } else {
    return;
  }
  event.preventDefault();
}
