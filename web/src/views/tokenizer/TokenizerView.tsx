import "./tokenizer.css";
import type { ComponentType } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { call } from "../../engine/client";
import { pickFiles } from "../../state/receiving";
import type { ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { Banner, Button, Choices, Pending } from "../../ui/controls";
import { plural } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import { ChatPane } from "./chat/ChatPane";
import type { PaneProps } from "./pane";
import { Tokenize } from "./Tokenize";
import { Vocabulary } from "./Vocabulary";

interface Pane {
  name: string; // in the URL hash
  label: string;
  component: ComponentType<PaneProps>;
}

const TOKENIZE: Pane = { name: "tokenize", label: "Tokenize", component: Tokenize };
const VOCABULARY: Pane = { name: "vocabulary", label: "Vocabulary", component: Vocabulary };
const CHAT: Pane = { name: "chat", label: "Chat template", component: ChatPane };
const PANES = [TOKENIZE, VOCABULARY, CHAT];

export function TokenizerView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const loading = useCall((options) => call("tokenizer_info", { model: model.id }, options), [model.id]);
  const info = loading.value;
  const place = tab.place.value;
  const pane = PANES.find(({ name }) => name === place.pane) ?? (place.token ? VOCABULARY : TOKENIZE);

  if (!info) {
    return (
      <Pending outcome={loading}>
        {!tab.link && model.wanted.length > 0 && <Button onClick={pickFiles}>Add files</Button>}
      </Pending>
    );
  }
  return (
    <div class="tokenizer">
      <div class="toolbar panes">
        <Choices
          label="Pane"
          value={pane.name}
          options={PANES.map(({ name, label }) => [name, label])}
          onChange={(name) => go(tab, { ...place, pane: name })}
        />
        <span class="spacer" />
        <span class="muted clip">
          {plural(info.token_count, "token")} · {info.method}
        </span>
      </div>
      <Remarks tab={tab} info={info} />
      <pane.component key={pane === CHAT ? "typed in" : model.id} tab={tab} model={model} info={info} />
    </div>
  );
}

function Remarks({ tab, info }: Omit<PaneProps, "model">) {
  const dismissed = tab.keep<string[]>("tokenizer.dismissed", []);
  return (
    <div class="banners">
      {info.caveats.length > 0 && (
        <Banner severity="warning">{info.caveats.join(" ")} Every result here is a guess.</Banner>
      )}
      {info.notes
        .filter((note) => !dismissed.value.includes(note))
        .map((note) => (
          <Banner key={note} severity="info" onDismiss={() => (dismissed.value = [...dismissed.value, note])}>
            {note}
          </Banner>
        ))}
    </div>
  );
}
