import { batch } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { hubAddress, packageIndex, settingsOpen, token } from "../state/settings";
import { Button } from "../ui/controls";

export function Settings() {
  const ref = useRef<HTMLDialogElement>(null);
  useEffect(() => ref.current?.showModal(), []);
  const close = () => {
    settingsOpen.value = false;
  };
  const save = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    const field = (name: string) => String(form.get(name)).trim();
    batch(() => {
      token.value = field("token");
      hubAddress.value = field("hub");
      packageIndex.value = field("index");
    });
    close();
  };
  return (
    <dialog ref={ref} onClose={close} aria-label="Settings">
      <form onSubmit={save}>
        <h2>Settings</h2>
        <label>
          Access token
          <input name="token" type="password" autocomplete="off" placeholder="hf_…" defaultValue={token.peek()} />
        </label>
        <p class="muted">
          For gated and private repos. It goes only to the Hub, and is forgotten when you close this page.
        </p>
        <label>
          Hub address
          <input name="hub" type="url" placeholder="https://huggingface.co" defaultValue={hubAddress.peek()} />
        </label>
        <p class="muted">Set it if you use a mirror. The token then goes to the mirror.</p>
        <label>
          Package index
          <input name="index" type="url" placeholder="PyPI" defaultValue={packageIndex.peek()} />
        </label>
        <p class="muted">Where a newer gguf release comes from, when a file has a new type and you ask for one.</p>
        <div class="buttons">
          <Button onClick={close}>Cancel</Button>
          <button type="submit" class="primary">
            Save
          </button>
        </div>
      </form>
    </dialog>
  );
}
