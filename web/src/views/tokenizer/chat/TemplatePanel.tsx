import type { Signal } from "@preact/signals";
import { useRef } from "preact/hooks";
import type { NamedTemplate, TemplateFault } from "../../../engine/calls.gen";
import { Banner, Button, Select } from "../../../ui/controls";
import { save } from "../../../ui/save";
import { goToLine, SourceEditor } from "./SourceEditor";

interface Props {
  modelName: string;
  mayLackFiles: boolean;
  names: string[]; // of the model's own templates
  chosen: Signal<string | null>; // null leaves it to the conversation
  original: NamedTemplate;
  source: string;
  fault: TemplateFault | null;
  onEdit: (source: string) => void;
}

export function TemplatePanel({ modelName, mayLackFiles, names, chosen, original, source, fault, onEdit }: Props) {
  const input = useRef<HTMLTextAreaElement>(null);
  const edited = source !== original.source;
  const line = fault?.line ?? null;
  const stem = modelName.replace(/\.(gguf|safetensors)$/i, "");
  const fileName = original.name === "default" ? `${stem}.jinja` : `${stem}-${original.name}.jinja`;
  return (
    <section aria-label="Template">
      <div class="toolbar">
        <h2>Template</h2>
        <span class="muted clip">{edited ? "edited" : names.length ? "" : "none found"}</span>
        <span class="spacer" />
        {names.some((name) => name !== "default") && (
          <Select
            label="Variant"
            value={chosen.value ?? ""}
            options={[
              ["", chosen.value ? "Automatic" : `Automatic: ${original.name}`],
              ...names.map((name): [string, string] => [name, name]),
            ]}
            onChange={(name) => (chosen.value = name || null)}
          />
        )}
        <Button disabled={!edited} onClick={() => onEdit(original.source)}>
          Revert
        </Button>
        <Button disabled={!source} onClick={() => save(new Blob([source]), fileName)}>
          Save
        </Button>
      </div>
      {!names.length && mayLackFiles && (
        <Banner severity="info">
          A checkpoint keeps its template in chat_template.jinja or tokenizer_config.json. If it has one, drop that too.
        </Banner>
      )}
      <SourceEditor source={source} faultyLine={line} input={input} onInput={onEdit} />
      {fault && (
        <Banner
          severity={fault.deliberate ? "warning" : "error"}
          actions={line ? [{ label: `Go to line ${line}`, run: () => goToLine(input.current, line) }] : []}
        >
          {fault.message}
        </Banner>
      )}
    </section>
  );
}
