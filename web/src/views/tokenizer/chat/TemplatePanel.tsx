import { useRef } from "preact/hooks";
import type { NamedTemplate, TemplateFault } from "../../../engine/calls.gen";
import type { Tab } from "../../../state/tab";
import { chosenVariant, mayDiscardEdits, saveTemplate } from "../../../state/templates";
import { Banner, Button, Select } from "../../../ui/controls";
import { goToLine, SourceEditor } from "./SourceEditor";

interface Props {
  tab: Tab;
  mayLackFiles: boolean;
  names: string[]; // of the model's own templates
  original: NamedTemplate;
  source: string;
  fault: TemplateFault | null;
  onEdit: (source: string) => void;
}

export function TemplatePanel({ tab, mayLackFiles, names, original, source, fault, onEdit }: Props) {
  const input = useRef<HTMLTextAreaElement>(null);
  const edited = source !== original.source;
  const line = fault?.line ?? null;
  const chosen = chosenVariant(tab);
  const revert = () => mayDiscardEdits(tab, "Revert", original.name) && onEdit(original.source);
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
        <Button disabled={!edited} onClick={revert}>
          Revert
        </Button>
        <Button disabled={!source} onClick={() => saveTemplate(tab, original.name, source)}>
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
