/** Something of a trace that the pass may not have reached yet, or that would need a download. */

import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import type { TraceCost } from "../../engine/calls.gen";
import type { CallOptions } from "../../engine/client";
import { UNASKED_BYTES } from "../../state/tracing";
import { Button, Pending } from "../../ui/controls";
import { sizeText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import type { PaneProps } from "./pane";

interface Props<T> extends Pick<PaneProps, "state" | "isRunning"> {
  /** Null if the pass has not come so far. */
  load: (allowed: number, options: CallOptions) => Promise<T | TraceCost | null>;
  children: (value: T) => ComponentChildren;
}

const isCost = (value: object): value is TraceCost => "download" in value;

/** It loads one thing once. Give it a key that changes with that. */
export function Fetched<T extends object>({ state, isRunning, load, children }: Props<T>) {
  const allowed = useSignal(UNASKED_BYTES);
  const tried = useSignal(state.done);
  const outcome = useCall((options) => load(allowed.value, options), [allowed.value, tried.value]);
  const { value, progress } = outcome;
  if (value === null && !progress) tried.value = state.done;
  if (value === null) {
    return (
      <p class="centred muted">{isRunning ? "The pass has not come so far yet." : "The pass did not come so far."}</p>
    );
  }
  if (!value || progress) return <Pending outcome={outcome} />;
  if (!isCost(value)) return <>{children(value)}</>;
  return (
    <div class="centred">
      <p class="muted">This needs weights that have to be fetched again.</p>
      <Button onClick={() => (allowed.value = Infinity)}>Work it out (downloads {sizeText(value.download)})</Button>
    </div>
  );
}
