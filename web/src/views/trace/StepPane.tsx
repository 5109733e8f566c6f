/** One step: what it uses, its figures, and its values. */

import type { StepInfo } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { atTensor } from "../../state/place";
import { go } from "../../state/tabs";
import { Button, Pending } from "../../ui/controls";
import { useCall } from "../../ui/useCall";
import { Fetched } from "./Fetched";
import { Pictures } from "./Pictures";
import type { PaneProps } from "./pane";

export function StepPane(props: PaneProps) {
  const name = props.tab.place.value.step ?? props.state.focus;
  return name ? <Step {...props} name={name} /> : <p class="centred muted">Choose a step in the grid.</p>;
}

function Step({ name, ...props }: PaneProps & { name: string }) {
  const { tab, pass, state } = props;
  const args = { model: pass.model, name };
  const info = useCall((options) => call("trace_step", args, { ...options, background: true }), [name, state.done]);
  if (!info.value) return <Pending outcome={info} />;
  return (
    <>
      <About {...props} info={info.value} />
      <Fetched
        key={`${name},${tab.visit.value}`}
        {...props}
        load={(allowed, options) => call("step_pictures", { ...args, allowed }, options)}
      >
        {(pictures) => <Pictures tab={tab} pass={pass} pictures={pictures} />}
      </Fetched>
    </>
  );
}

function About({ tab, visit, info }: PaneProps & { info: StepInfo }) {
  const neighbour = (label: string, sign: string, step: string | null) => (
    <Button label={label} disabled={!step} onClick={() => step && visit({ step })}>
      {sign}
    </Button>
  );
  const taken = [
    ...info.inputs.map((step) => ({ label: step, open: () => visit({ step }) })),
    ...info.tensors.map(({ name, label }) => ({
      label,
      open: () => go(tab, { ...atTensor(tab.place.value, name), view: "tensor" }),
    })),
  ];
  return (
    <section class="about" aria-label="Step">
      <div class="toolbar">
        {neighbour("Previous step", "‹", info.previous)}
        {neighbour("Next step", "›", info.next)}
        <h2 class="mono">{info.name}</h2>
        <b class="failure">{info.marks.join(", ")}</b>
        <span class="spacer" />
        <dl>
          {info.figures.map(([label, figure]) => (
            <div key={label}>
              <dt class="muted">{label}</dt> <dd class="mono">{figure}</dd>
            </div>
          ))}
        </dl>
      </div>
      <p>
        It is {info.does}. It takes
        {taken.map(({ label, open }, i) => (
          <>
            {i > 0 && "and"}
            <Button class="plain link mono clip" onClick={open}>
              {label}
            </Button>
          </>
        ))}
      </p>
    </section>
  );
}
