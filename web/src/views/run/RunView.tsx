/** Will it fit, and which llama.cpp command runs it. */

import "./run.css";
import { useLayoutEffect } from "preact/hooks";
import type { RunPlan } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Field, MachineFields, setInput, useInputs } from "../../panels/runInputs";
import { shell } from "../../panels/ShellChoice";
import type { ViewProps } from "../../state/tab";
import { Banner, Pending, Select, Swatch } from "../../ui/controls";
import { countText, sizeText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import { Commands } from "./Commands";
import { MemoryPlot, PARTS, partText } from "./MemoryPlot";

export function RunView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const given = { model: model.id, ...useInputs(tab), shell: shell.value };
  const loading = useCall((options) => call("run_plan", given, options), Object.values(given));
  const plan = loading.value;
  if (!plan) return <Pending outcome={loading} />;
  const cacheType = given.cache_type.trim().toLowerCase() || "f16";
  const cacheTypes = new Set([...plan.cache_types, cacheType]); // an address may name one that does not exist
  const adjustable = plan.has_settings || plan.problems.length > 0;
  return (
    <div class="run">
      <section class="memory" aria-label="Memory">
        <div class="toolbar">
          <h2>Memory</h2>
          <span class="spacer" />
          {adjustable && (
            <>
              <Field tab={tab} name="ctx" label="Context" hint={String(plan.usual_context)} />
              <Select
                label="Cache type"
                options={[...cacheTypes].map((type) => [type, `${type} cache`])}
                value={cacheType}
                onChange={(type) => setInput(tab, "cache", type)}
              />
              <MachineFields tab={tab} />
            </>
          )}
        </div>
        {adjustable && <Verdict plan={plan} />}
        {plan.curve.length > 0 && (
          <MemoryPlot plan={plan} onChoose={(tokens) => setInput(tab, "ctx", String(tokens))} />
        )}
        <Figures plan={plan} />
        {plan.caveats.map((text) => (
          <Banner key={text} severity={plan.has_settings ? "warning" : "info"}>
            {text}
          </Banner>
        ))}
        {plan.remarks.map((text) => (
          <Banner key={text} severity="info">
            {text}
          </Banner>
        ))}
      </section>
      <Commands plan={plan} local={model.local} />
    </div>
  );
}

function Verdict({ plan: { placement, problems } }: { plan: RunPlan }) {
  return (
    <p class="verdict" role="status">
      {problems.length > 0 && <span class="failure">{problems.join(" ")}</span>}
      {!problems.length && !placement && (
        <span class="muted">Give your VRAM to see whether it fits, and what to offload.</span>
      )}
      {placement && <b class={placement.runs ? "" : "failure"}>{placement.verdict}</b>}
      {placement?.runs && <code>{placement.flags.join(" ")}</code>}
      {placement && placement.vram_bytes !== null && placement.ram_bytes !== null && (
        <span class="muted">
          {sizeText(placement.vram_bytes)} of VRAM, {sizeText(placement.ram_bytes)} of RAM
        </span>
      )}
    </p>
  );
}

function Figures({ plan }: { plan: RunPlan }) {
  const { memory, trained_context: trained } = plan;
  const sizes = memory ?? { weights: plan.weights, cache: null, compute: null };
  const remarks = { weights: "", cache: plan.design, compute: "a rough estimate" };
  return (
    <table aria-label="Memory needed">
      <tbody>
        {PARTS.slice(0, plan.has_settings ? PARTS.length : 1).map((part) => (
          <tr key={part}>
            <th scope="row">
              <Swatch colour={`var(--${part})`}>{part}</Swatch>
            </th>
            <td class="mono end">{partText(sizes[part])}</td>
            <td class="muted">{sizes[part] !== null && remarks[part]}</td>
          </tr>
        ))}
        {plan.has_settings && memory && (
          <tr>
            <th scope="row">total</th>
            <td class="mono end">{sizeText(memory.total)}</td>
            <td class="muted">
              at {countText(memory.context)} tokens{trained && `; trained for ${countText(trained)}`}
            </td>
          </tr>
        )}
      </tbody>
    </table>
  );
}
