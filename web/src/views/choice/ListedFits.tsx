/** Whether each model in a repo's list fits. Nothing is read until the user asks. */

import type { Choice, ListedFit } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Field, MachineFields, useInputs } from "../../panels/runInputs";
import type { Tab } from "../../state/tab";
import { Button, Waiting } from "../../ui/controls";
import { sizeText } from "../../ui/format";
import { type Outcome, useCall } from "../../ui/useCall";

type Fits = Outcome<Map<string, ListedFit> | null>;

const clicksOf = (tab: Tab) => tab.keep("choice.clicks", 0);

export function useListedFits(tab: Tab, choice: Choice): Fits {
  const given = { choice: choice.key, ...useInputs(tab) };
  const clicks = clicksOf(tab).value;
  return useCall(
    async (options) => {
      if (!clicks && !given.vram.trim() && !given.ram.trim()) return null;
      return new Map((await call("listed_fits", given, options)).map((fit) => [fit.path, fit]));
    },
    [...Object.values(given), clicks],
  );
}

export function FitBar({ tab, fits }: { tab: Tab; fits: Fits }) {
  const caveats = new Set([...(fits.value?.values() ?? [])].map((fit) => fit.total !== null && fit.caveat));
  return (
    <>
      <div class="toolbar">
        <MachineFields tab={tab} />
        <Field tab={tab} name="ctx" label="Context" hint="up to 8192" />
        {!fits.value && !fits.progress && <Button onClick={() => clicksOf(tab).value++}>Estimate memory</Button>}
        {fits.progress && <Waiting progress={fits.progress} onCancel={fits.cancel} />}
        {fits.error && (
          <span class="failure" role="alert">
            {fits.error}
          </span>
        )}
        {fits.value && !fits.progress && (
          <span class="muted clip">Estimated from headers and file sizes; {tab.place.value.cache || "f16"} cache</span>
        )}
      </div>
      {[...caveats]
        .filter(Boolean)
        .slice(0, 3)
        .map((caveat) => (
          <p key={caveat} class="muted fit-caveat">
            * {caveat}
          </p>
        ))}
    </>
  );
}

export function FitCells({ fit }: { fit: ListedFit | undefined }) {
  if (!fit) return null;
  if (fit.total === null)
    return (
      <span class="failure clip fit-wide" title={fit.caveat}>
        {fit.caveat}
      </span>
    );
  const { placement } = fit;
  return (
    <>
      <span class="mono muted end">
        needs {sizeText(fit.total)}
        {fit.caveat && "*"}
      </span>
      <span class={`clip ${placement?.runs === false ? "failure" : ""}`} title={placement?.verdict}>
        {placement?.verdict}
      </span>
      <span class="mono clip">{placement?.runs && placement.flags.join(" ")}</span>
    </>
  );
}
