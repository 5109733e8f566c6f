import { engineState, usage } from "../engine/client";
import { current } from "../state/tabs";
import { sizeText } from "../ui/format";

export function StatusBar() {
  const model = current.value?.stored.value;
  const { bytesRead, memory } = usage.value;
  const engine = { starting: "Starting Python…", ready: "Python is ready", failed: "Python is not running" };
  const source = model?.local
    ? "Local file: nothing leaves this device"
    : "Remote file: only what you look at is fetched";
  const read = bytesRead[model?.id ?? 0] ?? 0;
  return (
    <footer>
      <span class="clip">{model ? source : engine[engineState.value.is]}</span>
      <span class="spacer" />
      {model && <span data-bytes={memory}>Engine memory {sizeText(memory)}</span>}
      {model && (
        <span data-bytes={read}>
          Read {sizeText(read)} {read > model.bytes ? "from" : "of"} {sizeText(model.bytes)}
        </span>
      )}
      {!model && <a href="NOTICES.txt">Licences</a>}
    </footer>
  );
}
