/** Adding a key, and changing a key's value or one of its items. */

import { type Signal, useSignal } from "@preact/signals";
import type { Edit } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { EditForm } from "../../panels/EditForm";
import { editOf } from "../../state/edits";
import type { Tab } from "../../state/tab";
import { bound, Select } from "../../ui/controls";
import { useCall } from "../../ui/useCall";

interface Props {
  tab: Tab;
  onClose: (applied?: Edit) => void;
}

function TypeChoice({ type }: { type: Signal<string> }) {
  const { value: types = [] } = useCall((options) => call("value_types", {}, options), []);
  const options = types.map((name): [string, string] => [name, name]);
  return <Select label="Type" options={[["", "Automatic type"], ...options]} {...bound(type)} />;
}

export function NewKey(props: Props) {
  const [name, type] = [useSignal(""), useSignal("")];
  const edit = (value: string) => editOf("set", name.value.trim(), { value, type: type.value || null });
  return (
    <EditForm {...props} label="New value" text="" edit={edit}>
      <input
        class="mono"
        aria-label="New key"
        placeholder="general.license"
        spellcheck={false}
        value={name.value}
        onInput={(event) => (name.value = event.currentTarget.value)}
      />
      <TypeChoice type={type} />
    </EditForm>
  );
}

export function KeyValue({
  model,
  name,
  index,
  ...props
}: Props & { model: number; name: string; index: number | null }) {
  const type = useSignal("");
  const { value: old, error } = useCall((options) => call("editable_value", { model, key: name, index }, options), []);
  if (typeof old?.text !== "string") {
    const advice = old?.type.endsWith("[]") ? "Double-click an item to edit it." : "Use ggufscope edit --set-file.";
    return <p class="toolbar">{error ?? (old && `This is too long to edit as a whole. ${advice}`)}</p>;
  }
  const edit = (value: string) => editOf("set", name, { value, index, type: type.value || null });
  return (
    <EditForm
      {...props}
      label={index === null ? "New value" : `New value of item ${index}`}
      text={old.text}
      edit={edit}
    >
      {index === null ? <TypeChoice type={type} /> : <span class="muted">Item {index}</span>}
    </EditForm>
  );
}
