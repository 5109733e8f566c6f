/** Copying a report for an issue, and saving it in each format. */

import { useSignal } from "@preact/signals";
import type { Calls } from "../engine/calls.gen";
import { messageOf } from "../engine/client";
import { notify } from "../state/notices";
import { Button, CopyButton, Menu, Waiting } from "./controls";
import { save } from "./save";

type Form = Calls["report"]["args"]["form"];

const FILES: [form: Form, label: string, ending: string][] = [
  ["md", "Markdown", "md"],
  ["html", "HTML, in one file", "html"],
  ["text", "Text", "txt"],
  ["json", "JSON", "json"],
  ["xml", "XML", "xml"],
];

interface Props {
  /** What the saved file's name starts with. */
  name: string;
  write: (form: Form) => Promise<string>;
  /** The label of one menu that holds everything. */
  menu?: string;
  copyLabel?: string;
}

export function ReportButtons({ name, write, menu, copyLabel = "Copy report for an issue" }: Props) {
  const busy = useSignal(false);
  const written = (form: Form) => {
    busy.value = true;
    return write(form).finally(() => (busy.value = false));
  };
  const download = (form: Form, ending: string) =>
    written(form).then(
      (text) => save(new Blob([text, "\n"]), `${name.replace(/\.(gguf|safetensors)\b/gi, "")}-report.${ending}`),
      (error) => notify({ severity: "error", text: messageOf(error) }),
    );
  const waiting = busy.value && <Waiting progress={{ doing: "Writing the report", fraction: null }} />;
  const copy = <CopyButton text={() => written("md")}>{copyLabel}</CopyButton>;
  const files = FILES.map(([form, label, ending]) => (
    <Button key={form} class="plain" onClick={() => download(form, ending)}>
      {label}
    </Button>
  ));
  return menu ? (
    <Menu label={menu}>
      {copy}
      <p class="muted">Save as</p>
      {files}
      {waiting}
    </Menu>
  ) : (
    <>
      {waiting}
      {copy}
      <Menu label="Save report">{files}</Menu>
    </>
  );
}
