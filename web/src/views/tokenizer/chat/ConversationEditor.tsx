import { type Signal, useSignal } from "@preact/signals";
import { messageOf } from "../../../engine/client";
import { Banner, Button, Choices, Select } from "../../../ui/controls";
import { asForm, asJson, type Draft, EXAMPLE_CALL, EXAMPLE_TOOLS, type Form, type Message } from "./draft";

const ROLES = ["user", "assistant", "tool", "system", "developer"];

export function ConversationEditor({ draft }: { draft: Signal<Draft> }) {
  const stuck = useSignal("");
  const change = (next: Draft) => {
    stuck.value = "";
    draft.value = next;
  };
  const switchTo = (shape: string) => {
    try {
      change(shape === "json" ? asJson(draft.value) : asForm(draft.value));
    } catch (error) {
      stuck.value = `Mend this before switching. ${messageOf(error)}`;
    }
  };
  return (
    <section class="conversation" aria-label="Conversation">
      <div class="toolbar">
        <h2>Conversation</h2>
        <span class="spacer" />
        <Choices
          label="Edit as"
          value={typeof draft.value === "string" ? "json" : "form"}
          options={[
            ["form", "Form"],
            ["json", "JSON"],
          ]}
          onChange={switchTo}
        />
      </div>
      {stuck.value && <Banner severity="info">{stuck.value}</Banner>}
      {typeof draft.value === "string" ? (
        <div class="fields whole">
          <Field label="Conversation as JSON" mono text={draft.value} onInput={change} />
          <p class="muted">Other keys, such as enable_thinking, become the template's variables.</p>
        </div>
      ) : (
        <FormFields form={draft.value} onChange={change} />
      )}
    </section>
  );
}

function FormFields({ form, onChange }: { form: Form; onChange: (form: Form) => void }) {
  const [first] = form.messages;
  const system = first?.role === "system" && typeof first.content === "string" && first.content ? [first] : [];
  const turns = form.messages.slice(system.length);
  const setTurns = (next: Message[]) => onChange({ ...form, messages: [...system, ...next] });
  const setSystem = (content: string) =>
    onChange({ ...form, messages: content ? [{ ...system[0], role: "system", content }, ...turns] : turns });
  const nextRole = ["user", "tool"].includes(turns.at(-1)?.role ?? "") ? "assistant" : "user";
  const addCall = () =>
    onChange({ ...form, messages: [...form.messages, ...EXAMPLE_CALL], tools: form.tools.trim() || EXAMPLE_TOOLS });
  return (
    <div class="fields">
      <h3>System prompt</h3>
      <Field label="System prompt" hint="None" text={String(system[0]?.content ?? "")} onInput={setSystem} />
      <h3>Messages</h3>
      {turns.map((message, i) => (
        <Turn
          key={i}
          name={`message ${i + 1}`}
          message={message}
          onChange={(next) => setTurns(turns.with(i, next))}
          onRemove={() => setTurns(turns.toSpliced(i, 1))}
        />
      ))}
      <div class="beside">
        <Button onClick={() => setTurns([...turns, { role: nextRole, content: "" }])}>Add message</Button>
        <Button onClick={addCall}>Add tool call</Button>
      </div>
      <label class="switch">
        <input
          type="checkbox"
          checked={form.generationPrompt}
          onChange={(event) => onChange({ ...form, generationPrompt: event.currentTarget.checked })}
        />
        Add the generation prompt
      </label>
      <div class="beside">
        <h3>Tools</h3>
        <span class="spacer" />
        <Button onClick={() => onChange({ ...form, tools: form.tools ? "" : EXAMPLE_TOOLS })}>
          {form.tools ? "Clear" : "Use an example"}
        </Button>
      </div>
      <Field
        label="Tools as JSON"
        hint="A JSON list of schemas"
        mono
        text={form.tools}
        onInput={(tools) => onChange({ ...form, tools })}
      />
      <OnlyInJson names={Object.keys(form.extras)} />
    </div>
  );
}

interface TurnProps {
  name: string;
  message: Message;
  onChange: (message: Message) => void;
  onRemove: () => void;
}

function Turn({ name, message, onChange, onRemove }: TurnProps) {
  const { role, content, ...rest } = message;
  const text = content ?? "";
  return (
    <div class="turn">
      <Select
        label={`Role of ${name}`}
        value={role}
        options={[...new Set([...ROLES, role])].map((option) => [option, option])}
        onChange={(next) => onChange({ ...message, role: next })}
      />
      <div>
        {typeof text === "string" && (
          <Field label={`Text of ${name}`} text={text} onInput={(next) => onChange({ ...message, content: next })} />
        )}
        <OnlyInJson names={[...(typeof text === "string" ? [] : ["content"]), ...Object.keys(rest)]} />
      </div>
      <Button class="plain" label={`Remove ${name}`} onClick={onRemove}>
        ×
      </Button>
    </div>
  );
}

function OnlyInJson({ names }: { names: string[] }) {
  return names.length ? <p class="muted">In the JSON: {names.join(", ")}</p> : null;
}

interface FieldProps {
  label: string;
  text: string;
  hint?: string;
  mono?: boolean;
  onInput: (text: string) => void;
}

function Field({ label, text, hint, mono, onInput }: FieldProps) {
  return (
    <textarea
      class={mono ? "mono" : undefined}
      aria-label={label}
      placeholder={hint}
      spellcheck={false}
      value={text}
      onInput={(event) => onInput(event.currentTarget.value)}
    />
  );
}
