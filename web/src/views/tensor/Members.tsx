/** Moving between the weights of a packed matrix and the stored numbers of its members. */

import type { Member } from "../../engine/calls.gen";
import { call, messageOf } from "../../engine/client";
import { closeUp } from "../../heatmap/address";
import { notify } from "../../state/notices";
import { naming } from "../../state/place";
import { Banner, Select } from "../../ui/controls";
import type { TensorState } from "./state";

const WEIGHTS = "";
const WHOLE = { slice: undefined, rows: undefined, cols: undefined, at: undefined };
const PLAIN = { mode: undefined, range: undefined };

const memberOf = ({ info }: TensorState, tensor: string | null | undefined) =>
  info.packed?.members.find(({ name }) => name === tensor);

/** Between two of one shape, the region and the pin stay. */
function show(view: TensorState, tensor: string): void {
  const { packed } = view.info;
  if (!packed) return;
  const [from, to] = [memberOf(view, packed.shown), memberOf(view, tensor)];
  const stays = [from, to].every((member) => member?.is_aligned ?? true);
  view.go({ ...(stays ? {} : WHOLE), ...PLAIN, ...naming(to?.name ?? packed.name, to?.hidden) });
}

/** Shows one stored number close up. */
export async function goToMember(view: TensorState, { tensor, index }: Member): Promise<void> {
  try {
    const info = await call("tensor_info", { subject: { model: view.model.id, tensor, stored: true }, mode: "value" });
    if ("near" in info) return;
    const row = [...info.leading, info.rows].reduce(
      (flat, size, axis) => flat * size + (index.slice(0, -1)[axis] ?? 0),
      0,
    );
    const place = closeUp({ row, col: index.at(-1) ?? 0 }, info);
    view.go({ ...PLAIN, ...naming(tensor, memberOf(view, tensor)?.hidden), ...place });
  } catch (error) {
    notify({ severity: "error", text: messageOf(error) });
  }
}

export function MemberPicker({ view }: { view: TensorState }) {
  const { packed } = view.info;
  if (!packed) return null;
  const options = packed.members.map(({ name, label }): [string, string] => [name, `Stored: ${label}`]);
  return (
    <span class="member-picker">
      <Select
        label="Weights or stored numbers"
        value={packed.shown ?? WEIGHTS}
        options={packed.problem ? options : [[WEIGHTS, "Weights"], ...options]}
        onChange={(tensor) => show(view, tensor)}
      />
    </span>
  );
}

export function StoredNotice({ view }: { view: TensorState }) {
  const { packed } = view.info;
  if (!packed?.shown) return null;
  return packed.problem ? (
    <Banner severity="warning">These are stored numbers, not weights. {packed.problem}</Banner>
  ) : (
    <Banner severity="info" actions={[{ label: "Show the weights", run: () => show(view, WEIGHTS) }]}>
      These are stored numbers, not the weights of <span class="mono">{packed.label}</span>.
    </Banner>
  );
}
