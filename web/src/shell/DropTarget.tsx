/** Takes files from anywhere on the page, and from the file input in index.html. */

import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { openLink } from "../state/opening";
import { fromDrop } from "../state/picked";
import { receive, takeFiles } from "../state/receiving";

export function DropTarget() {
  const dragging = useSignal(false);
  useEffect(() => {
    const input = document.querySelector("#files") as HTMLInputElement;
    input.addEventListener("change", () => takeFiles(input));
    takeFiles(input); // one may have been picked before this script ran

    const wanted = ({ dataTransfer }: DragEvent) =>
      ["Files", "text/uri-list"].some((type) => dataTransfer?.types.includes(type));
    addEventListener("dragenter", (event) => (dragging.value ||= wanted(event)));
    addEventListener("dragover", (event) => wanted(event) && event.preventDefault());
    addEventListener("drop", (event) => {
      const data = event.dataTransfer;
      dragging.value = false;
      if (!data || !wanted(event)) return;
      event.preventDefault();
      if (data.types.includes("Files")) receive(fromDrop(data));
      else openLink(data.getData("URL"));
    });
  }, []);
  // It covers the page and takes the drop, which would be lost on an element that a loading view had just replaced.
  const leave = { onDragLeave: () => (dragging.value = false), onPointerMove: () => (dragging.value = false) };
  return dragging.value ? (
    <div class="dropping" {...leave}>
      Drop to open
    </div>
  ) : null;
}
