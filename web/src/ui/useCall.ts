import { useEffect, useState } from "preact/hooks";
import { type CallOptions, messageOf, type Progress, wasInterrupted } from "../engine/client";

export interface Outcome<T> {
  value?: T;
  error?: string;
  progress?: Progress; // set while the call runs
  cancel?: () => void; // likewise
  retry?: () => void; // set with an error
}

/** Run a call whenever `inputs` change, cancelling the one before. Its last value stays until the next arrives. */
export function useCall<T>(run: (options: CallOptions) => Promise<T>, inputs: unknown[]): Outcome<T> {
  const [outcome, setOutcome] = useState<Outcome<T>>({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const fail = (error: string) => setOutcome({ error, retry: () => setAttempt(attempt + 1) });
    const abort = new AbortController();
    const cancel = () => {
      abort.abort();
      fail("Cancelled.");
    };
    const onProgress = (progress: Progress) =>
      abort.signal.aborted || setOutcome(({ value }) => ({ value, progress, cancel }));
    onProgress({ doing: "Working", fraction: null });
    run({ signal: abort.signal, onProgress }).then(
      (value) => abort.signal.aborted || setOutcome({ value }),
      (error) => wasInterrupted(error) || fail(messageOf(error)),
    );
    return () => abort.abort();
  }, [...inputs, attempt]);
  return outcome;
}
