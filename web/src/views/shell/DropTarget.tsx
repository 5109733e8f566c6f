/** Takes files from anywhere on the page, and from the file input in index.html. */

import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { openLink } from "../../state/opening";
import { fromDrop, fromInput } from "../../state/picked";
import { receive } from "../../state/receiving";

export function takeFiles(input: HTMLInputElement): void {
  if (input.files?.length) receive(fromInput([...input.files]));
  input.value = ""; // so that picking the same file again is a change
}

export function DropTarget() {
  const depth = useSignal(0);
  useEffect(() => {
    const input = document.querySelector("#files") as HTMLInputElement;
    input.addEventListener("change", () => takeFiles(input));
    takeFiles(input); // one may have been picked before this script ran

    const wanted = ({ dataTransfer }: DragEvent) =>
      ["Files", "text/uri-list"].some((type) => dataTransfer?.types.includes(type));
    addEventListener("dragenter", (event) => wanted(event) && depth.value++);
    addEventListener("dragleave", (event) => wanted(event) && depth.value > 0 && depth.value--);
    addEventListener("dragover", (event) => wanted(event) && event.preventDefault());
    addEventListener("drop", (event) => {
      const data = event.dataTransfer;
      if (!data || !wanted(event)) return;
      event.preventDefault();
      depth.value = 0;
      if (data.types.includes("Files")) receive(fromDrop(data));
      else openLink(data.getData("URL"));
    });
  }, []);
  return depth.value > 0 ? <div class="dropping">Drop to open</div> : null;
}
