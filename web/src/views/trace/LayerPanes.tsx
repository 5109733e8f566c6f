/** Of one layer: attention by head, and the chosen experts. */

import type { ChosenExperts, LayerWith } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Button, Select } from "../../ui/controls";
import { roundedText } from "../../ui/format";
import { List } from "../../ui/List";
import { Fetched } from "./Fetched";
import { Pictures } from "./Pictures";
import type { PaneProps } from "./pane";

interface StepperProps {
  noun: string;
  value: string;
  options: [string, string][];
  onChange: (value: string) => void;
}

function Stepper({ noun, ...choice }: StepperProps) {
  const at = choice.options.findIndex(([value]) => value === choice.value);
  const move = (label: string, sign: string, to?: string) => (
    <Button label={`${label} ${noun.toLowerCase()}`} disabled={!to} onClick={() => to && choice.onChange(to)}>
      {sign}
    </Button>
  );
  return (
    <span class="stepper">
      {move("Previous", "‹", choice.options[at - 1]?.[0])}
      <Select label={noun} {...choice} />
      {move("Next", "›", choice.options[at + 1]?.[0])}
    </span>
  );
}

/** The one in the address, or else the nearest before it that has such a block. */
const layerOf = ({ tab }: PaneProps, layers: LayerWith[]) =>
  (layers.findLast(({ layer }) => layer <= Number(tab.place.value.layer)) ?? layers[0]) as LayerWith;

function LayerChoice({ layers, ...props }: PaneProps & { layers: LayerWith[] }) {
  return (
    <Stepper
      noun="Layer"
      value={`${layerOf(props, layers).layer}`}
      options={layers.map(({ layer }) => [`${layer}`, `Layer ${layer}`])}
      onChange={(layer) => props.visit({ layer })}
    />
  );
}

export function AttentionPane(props: PaneProps) {
  const { tab, pass, visit } = props;
  const { layer, count } = layerOf(props, pass.attention);
  const heads = Array.from({ length: count }, (_, head) => `${head}`);
  const head = heads.find((each) => each === tab.place.value.head);
  const args = { model: pass.model, layer, head: head ? Number(head) : null };
  return (
    <>
      <div class="toolbar">
        <LayerChoice {...props} layers={pass.attention} />
        <Stepper
          noun="Head"
          value={head ?? "mean"}
          options={[["mean", "Mean of all heads"], ...heads.map((each): [string, string] => [each, `Head ${each}`])]}
          onChange={(to) => visit({ ...tab.place.value, head: to })}
        />
      </div>
      <Fetched
        key={tab.visit.value}
        {...props}
        load={(allowed, options) => call("attention_picture", { ...args, allowed }, options)}
      >
        {(pictures) => <Pictures tab={tab} pass={pass} pictures={pictures} isSquare look={{ unsigned: true }} />}
      </Fetched>
    </>
  );
}

const chosenRow = ({ place, token, experts, weights }: ChosenExperts) => ({
  class: "chosen mono",
  content: (
    <>
      <span class="muted end">{place}</span> <bdi class="clip">{token}</bdi>{" "}
      <span class="clip">
        {experts.map((expert, i) => (
          <>
            <b>{expert}</b> <span class="muted">({roundedText(weights[i] ?? 0)})</span>{" "}
          </>
        ))}
      </span>
    </>
  ),
});

export function ExpertsPane(props: PaneProps) {
  const { tab, pass } = props;
  const args = { model: pass.model, layer: layerOf(props, pass.experts).layer };
  return (
    <>
      <div class="toolbar">
        <LayerChoice {...props} layers={pass.experts} />
      </div>
      <Fetched
        key={tab.visit.value}
        {...props}
        load={(allowed, options) => call("expert_picture", { ...args, allowed }, options)}
      >
        {(pictures) => (
          <>
            <Pictures tab={tab} pass={pass} pictures={pictures} look={{ unsigned: true }} />
            <h3 class="remark">Each token's experts, the best first, with their weights</h3>
            <List
              label="Chosen experts"
              role="listbox"
              load={(start, stop, options) => call("expert_rows", { ...args, start, stop }, options)}
              inputs={[]}
              look={chosenRow}
              empty="They are no longer kept."
            />
          </>
        )}
      </Fetched>
    </>
  );
}
