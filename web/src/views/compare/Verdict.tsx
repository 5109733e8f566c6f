/** The outcome of the whole comparison, above every pane. */

import type { HeaderChanges } from "../../engine/calls.gen";
import { type CallOptions, call } from "../../engine/client";
import type { Comparing } from "../../state/comparing";
import { scrollable } from "../../ui/controls";
import { type Outcome, useCall } from "../../ui/useCall";

/** `quick` stands in until the tokenizers have been compared. */
export type HeaderOutcomes = Record<"quick" | "full", Outcome<HeaderChanges>>;

export function useHeaders({ which, version }: Comparing): HeaderOutcomes {
  const ask = (with_tokens: boolean, options: CallOptions) => call("compare_headers", { which, with_tokens }, options);
  const full = useCall((options) => ask(true, { ...options, background: true }), [version.value]);
  const quick = useCall((options) => ask(false, options), [full.value ? null : version.value]);
  return { quick, full };
}

export function Verdict({ headers: { quick, full } }: { headers: HeaderOutcomes }) {
  const found = full.value ?? quick.value;
  return (
    <div class={`overall ${found?.outcome ?? "open"}`} {...scrollable("Verdict")}>
      <b>{found?.headline ?? (quick.error ? "Not compared." : "Comparing…")}</b> {found?.reasons.join(" ")}
    </div>
  );
}
