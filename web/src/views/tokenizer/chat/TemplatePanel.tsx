import { useSignal } from "@preact/signals";
import type { Edit, NamedTemplate, TemplateFault } from "../../../engine/calls.gen";
import { EditForm } from "../../../panels/EditForm";
import { editingOf, editOf, mayDiscardEdits } from "../../../state/edits";
import type { Tab } from "../../../state/tab";
import { chosenVariant, editedTemplates, saveTemplate, templateEdit, templateKey } from "../../../state/templates";
import { Banner, Button, Menu, Select } from "../../../ui/controls";
import type { Editor } from "./editor";
import { SourceEditor } from "./SourceEditor";

interface Props {
  tab: Tab;
  mayLackFiles: boolean;
  mayEdit: boolean;
  names: string[]; // of the model's own templates
  original: NamedTemplate;
  source: string;
  fault: TemplateFault | null;
  onEdit: (source: string) => void;
}

export function TemplatePanel({ tab, mayEdit, mayLackFiles, names, original, source, fault, onEdit }: Props) {
  const editor = useSignal<Editor | null>(null);
  const isAdding = useSignal(false);
  const [editing, key] = [editingOf(tab), templateKey(original.name)];
  const edited = source !== original.source;
  const line = fault?.line ?? null;
  const chosen = chosenVariant(tab);
  const revert = () => mayDiscardEdits(tab, "Revert", key) && editing.revert(key);
  const copyAs = (typed: string) => {
    const name = typed.trim();
    if (!/^\w+$/.test(name)) throw new Error("A variant's name has only letters, digits and _.");
    if (names.includes(name)) throw new Error(`There is a variant ${name} already.`);
    return templateEdit(name, source);
  };
  const onAdded = (edit?: Edit) => {
    isAdding.value = false;
    if (edit) chosen.value = [...editedTemplates(tab).keys()].find((name) => templateKey(name) === edit.name) ?? null;
  };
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
        {mayEdit && (
          <Menu key={[isAdding.value, names].join()} label="Variants">
            <Button class="plain" onClick={() => (isAdding.value = true)}>
              Copy to a new variant
            </Button>
            <Button class="plain" disabled={!names.length} onClick={() => editing.offer([editOf("remove", key)])}>
              Remove {original.name}
            </Button>
          </Menu>
        )}
        <Button disabled={!edited} onClick={revert}>
          Revert
        </Button>
        <Button disabled={!source} onClick={() => saveTemplate(tab, original.name, source)}>
          Save .jinja
        </Button>
      </div>
      {isAdding.value && <EditForm tab={tab} label="Name of the variant" text="" edit={copyAs} onClose={onAdded} />}
      {!names.length && mayLackFiles && (
        <Banner severity="info">
          A checkpoint keeps its template in chat_template.jinja or tokenizer_config.json. If it has one, drop that too.
        </Banner>
      )}
      <SourceEditor key={original.name} source={source} faultyLine={line} editor={editor} onInput={onEdit} />
      {fault && (
        <Banner
          severity={fault.deliberate ? "warning" : "error"}
          actions={line ? [{ label: `Go to line ${line}`, run: () => editor.value?.goToLine(line) }] : []}
        >
          {fault.message}
        </Banner>
      )}
    </section>
  );
}
