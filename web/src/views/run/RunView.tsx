/** Will it fit, and which llama.cpp command runs it. */

import "./run.css";
import { useLayoutEffect } from "preact/hooks";
import type { RunPlan } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Banner, bound, Pending, Select, Swatch } from "../../ui/controls";
import { countText, sizeText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import type { ViewProps } from "../shell/views";
import { Commands, shell } from "./Commands";
import { MemoryPlot, PARTS, partText } from "./MemoryPlot";
import { Field, MachineFields, ram, vram } from "./machine";

type CacheType = RunPlan["cache_types"][number];

export function RunView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const context = tab.keep("run.context", "");
  const cacheType = tab.keep<CacheType>("run.cache", "f16");
  const given = {
    model: model.id,
    context: context.value,
    cache_type: cacheType.value,
    vram: vram.value,
    ram: ram.value,
    shell: shell.value,
  };
  const loading = useCall((options) => call("run_plan", given, options), Object.values(given));
  const plan = loading.value;
  if (!plan) return <Pending outcome={loading} />;
  const hasCurve = plan.curve.length > 0;
  return (
    <div class="run">
      <section class="memory" aria-label="Memory">
        <div class="toolbar">
          <h2>Memory</h2>
          <span class="spacer" />
          {hasCurve && (
            <>
              <Field label="Context" hint={String(plan.memory.context)} text={context} />
              <Select
                label="Cache type"
                options={plan.cache_types.map((type) => [type, `${type} cache`])}
                {...bound(cacheType)}
              />
              <MachineFields />
            </>
          )}
        </div>
        {hasCurve && <Verdict plan={plan} />}
        {hasCurve && <MemoryPlot plan={plan} onChoose={(tokens) => (context.value = String(tokens))} />}
        <Figures plan={plan} />
        {[...plan.doubts, ...plan.remarks].map((text) => (
          <Banner key={text} severity={hasCurve ? "warning" : "info"}>
            {text}
          </Banner>
        ))}
      </section>
      <Commands plan={plan} local={model.local} />
    </div>
  );
}

function Verdict({ plan: { placement, problem, doubts } }: { plan: RunPlan }) {
  return (
    <p class="verdict" role="status">
      {problem && <span class="failure">{problem}</span>}
      {!problem && !placement && <span class="muted">Give your VRAM to see whether it fits, and what to offload.</span>}
      {placement && (
        <>
          <b class={placement.runs ? "" : "failure"}>
            {placement.verdict}
            {doubts.length > 0 && " (a guess)"}
          </b>
          {placement.runs && placement.flags.length > 0 && <code>{placement.flags.join(" ")}</code>}
          <span class="muted">
            {sizeText(placement.vram_bytes)} of VRAM, {sizeText(placement.ram_bytes)} of RAM
          </span>
        </>
      )}
    </p>
  );
}

function Figures({ plan: { memory, design, trained_context: trained, curve } }: { plan: RunPlan }) {
  const remarks = { weights: "", cache: design, compute: "a rough estimate" };
  return (
    <table aria-label="Memory needed">
      <tbody>
        {PARTS.slice(0, curve.length ? PARTS.length : 1).map((part) => (
          <tr key={part}>
            <th scope="row">
              <Swatch colour={`var(--${part})`}>{part}</Swatch>
            </th>
            <td class="mono end">{partText(memory[part])}</td>
            <td class="muted">{memory[part] !== null && remarks[part]}</td>
          </tr>
        ))}
        {curve.length > 0 && (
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
