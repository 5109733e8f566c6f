/** A template, a conversation, and what the model sees of the two. */

import type { NamedTemplate } from "../../../engine/calls.gen";
import { call } from "../../../engine/client";
import { editingOf } from "../../../state/edits";
import { chosenVariant, editedTemplates, templateEdit, templateKey } from "../../../state/templates";
import { Banner, Pending } from "../../../ui/controls";
import { useCall } from "../../../ui/useCall";
import type { PaneProps } from "../pane";
import { ConversationEditor } from "./ConversationEditor";
import { asJson, type Draft, FIRST_DRAFT } from "./draft";
import { Rendered } from "./Rendered";
import { TemplatePanel } from "./TemplatePanel";
import "./chat.css";

const BLANK: NamedTemplate = { name: "default", source: "" };

export function ChatPane(props: PaneProps) {
  const { id } = props.tab.stored.value ?? props.model;
  const loading = useCall((options) => call("chat_templates", { model: id }, options), [id]);
  return loading.value ? <Workbench {...props} stored={loading.value} /> : <Pending outcome={loading} />;
}

function Workbench({ tab, model, info, stored }: PaneProps & { stored: NamedTemplate[] }) {
  const [editing, edits] = [editingOf(tab), editedTemplates(tab)];
  const draft = tab.keep<Draft>("chat.draft", FIRST_DRAFT);
  const chosen = chosenVariant(tab);
  const lastUsed = tab.keep<string | null>("chat.lastUsed", null);

  const added = [...edits.keys()].filter((name) => !stored.some((own) => own.name === name));
  const known = [...stored, ...added.map((name) => ({ name, source: "" }))].filter(
    ({ name }) => edits.get(name) !== null,
  );
  const originals = known.length ? known : [BLANK];
  const templates = originals.map(({ name, source }) => ({ name, source: edits.get(name) ?? source }));
  const named = (wanted: string | null) => originals.find(({ name }) => name === wanted);
  const variant = named(chosen.value)?.name ?? null;
  const original = named(variant ?? lastUsed.value) ?? originals[0] ?? BLANK;

  const outcome = useCall(
    async (options) => {
      if (!templates.some(({ source }) => source)) return null;
      const args = { model: model.id, templates, variant, conversation: asJson(draft.value) };
      const result = await call("render_chat", args, options);
      lastUsed.value = result.variant;
      return result;
    },
    [editing.steps.value, model.id, variant, draft.value],
  );
  const fault = outcome.value && "message" in outcome.value ? outcome.value : null;
  const remarks = outcome.value && "remarks" in outcome.value ? outcome.value.remarks : [];

  const edit = (source: string) => {
    const isAsStored =
      source === original.source && (source || original.name === "default") && edits.get(original.name);
    if (isAsStored) editing.revert(templateKey(original.name));
    else editing.type(templateEdit(original.name, source));
  };

  return (
    <div class="chat">
      <TemplatePanel
        mayLackFiles={!tab.link && model.wanted.length > 0}
        tab={tab}
        mayEdit={model.may_edit}
        names={known.map(({ name }) => name)}
        original={original}
        source={edits.get(original.name) ?? original.source}
        fault={fault?.variant === original.name ? fault : null}
        onEdit={edit}
      />
      <ConversationEditor draft={draft} />
      <Rendered tab={tab} model={model} info={info} outcome={outcome} />
      <div class="remarks">
        {remarks.map(({ severity, text }) => (
          <Banner key={text} severity={severity}>
            {text}
          </Banner>
        ))}
      </div>
    </div>
  );
}
