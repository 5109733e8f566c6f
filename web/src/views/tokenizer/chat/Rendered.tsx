import type { RenderedChat, TemplateFault } from "../../../engine/calls.gen";
import { call } from "../../../engine/client";
import { showPrompt } from "../../../state/tracing";
import { Banner, Button, CopyButton, Waiting } from "../../../ui/controls";
import type { Outcome } from "../../../ui/useCall";
import type { PaneProps } from "../pane";
import { Tokens } from "../Tokens";

const MOST_CHARACTERS = 50_000;

interface Props extends PaneProps {
  outcome: Outcome<RenderedChat | TemplateFault | null>; // null while there is no template
}

export function Rendered({ outcome: { value, error, progress, cancel, retry }, ...pane }: Props) {
  const chat = value && "text" in value ? value : null;
  return (
    <section class="rendered" aria-label="Rendered">
      <div class="toolbar">
        <h2>Rendered</h2>
        {progress && <Waiting progress={progress} onCancel={cancel} />}
        <span class="spacer" />
        {chat && <CopyButton text={async () => chat.text}>Copy text</CopyButton>}
      </div>
      {retry && (
        <Banner severity="error" actions={[{ label: "Try again", run: retry }]}>
          {error}
        </Banner>
      )}
      {value === null && <p class="muted idle">Paste a template to see what the model would read.</p>}
      {value && !chat && <p class="muted idle">Nothing was rendered. The reason is under the template.</p>}
      {chat && <TextAndTokens {...pane} chat={chat} />}
    </section>
  );
}

function TextAndTokens({ tab, model, info, chat }: PaneProps & { chat: RenderedChat }) {
  const subject = { model: model.id, asked: { ...chat.prompt, is_ids: false, escapes: false, parse_special: true } };
  // As ids, since tokenizing the text again could add a second BOS.
  const trace = () =>
    call("token_ids", subject).then(
      (ids) => showPrompt(tab, ids),
      () => {}, // the tokens say why
    );
  return (
    <>
      {/* biome-ignore lint/a11y: it scrolls, so the keyboard must reach it */}
      <pre role="region" aria-label="Rendered text" tabIndex={0}>
        {chat.text.slice(0, MOST_CHARACTERS)}
        {chat.text.length > MOST_CHARACTERS && <span class="muted">… Copy gives all of it.</span>}
      </pre>
      <Tokens
        tab={tab}
        title="Tokens"
        guess={info.caveats.length > 0}
        load={(around, options) => call("tokenize", { ...subject, around }, options)}
        inputs={[chat]}
        flagged={chat.flagged}
      >
        <CopyButton text={() => call("token_ids", subject)}>Copy ids</CopyButton>
        {model.may_trace && <Button onClick={trace}>Trace this prompt</Button>}
      </Tokens>
    </>
  );
}
