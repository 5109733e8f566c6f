/** The report that goes with a bug. */

import { useSignal } from "@preact/signals";
import type { Calls, ModelInfo } from "../../engine/calls.gen";
import { call, messageOf } from "../../engine/client";
import { notify } from "../../state/notices";
import { Button, CopyButton, Menu, Waiting } from "../../ui/controls";
import { save } from "../../ui/save";

type Form = Calls["report"]["args"]["form"];

const FILES: [form: Form, label: string, ending: string][] = [
  ["md", "Markdown", "md"],
  ["html", "HTML, in one file", "html"],
  ["text", "Text", "txt"],
  ["json", "JSON", "json"],
  ["xml", "XML", "xml"],
];

export function ReportButtons({ model }: { model: ModelInfo }) {
  const busy = useSignal(false);
  const write = (form: Form) => {
    busy.value = true;
    return call("report", { model: model.id, form }).finally(() => (busy.value = false));
  };
  const download = (form: Form, ending: string) =>
    write(form).then(
      (text) => save(new Blob([text, "\n"]), `${model.name.replace(/\.(gguf|safetensors)$/i, "")}-report.${ending}`),
      (error) => notify({ severity: "error", text: messageOf(error) }),
    );
  return (
    <>
      {busy.value && <Waiting progress={{ doing: "Writing the report", fraction: null }} />}
      <CopyButton text={() => write("md")}>Copy report for an issue</CopyButton>
      <Menu label="Save report">
        {FILES.map(([form, label, ending]) => (
          <Button key={form} class="plain" onClick={() => download(form, ending)}>
            {label}
          </Button>
        ))}
      </Menu>
    </>
  );
}
