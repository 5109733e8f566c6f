/** One token in full, and the tokens that have a role. */

import { useSignal } from "@preact/signals";
import type { TokenizerInfo, TokenRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { EditForm } from "../../panels/EditForm";
import { editingOf } from "../../state/edits";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";
import { Button, Menu } from "../../ui/controls";
import { useCall } from "../../ui/useCall";
import type { PaneProps } from "./pane";

const ROWS_AROUND = 12;

const rolesOf = (token: TokenRow) => [...token.roles, ...(token.stops ? ["ends generation"] : [])].join(", ");

export function TokenPanel({ tab, model, token }: PaneProps & { token: number | null }) {
  const { value: detail, error } = useCall(
    async (options) => (token === null ? null : call("token_detail", { model: model.id, token }, options)),
    [token],
  );
  if (!detail) {
    return (
      <section aria-label="Token">
        <h3>Token</h3>
        <p class={error ? "failure" : "muted"}>{error ?? "Choose a token to see it in full."}</p>
      </section>
    );
  }
  const { id, stored, text, hex, kind, score } = detail.token;
  const facts = { Stored: stored, Text: text, Bytes: hex, Type: kind, Score: score, Role: rolesOf(detail.token) };
  const rows = `${Math.max(id - ROWS_AROUND, 0)}:${id + ROWS_AROUND + 1}`;
  return (
    <section aria-label="Token">
      <h3>Token {id}</h3>
      <dl>
        {Object.entries(facts)
          .filter(([, value]) => value)
          .map(([name, value]) => (
            <div key={name}>
              <dt class="muted">{name}</dt>
              <dd class={name === "Type" || name === "Role" ? "" : "mono"}>{value}</dd>
            </div>
          ))}
      </dl>
      <div class="links">
        {detail.matrices.map(({ label, tensor }) => (
          <Button
            key={label}
            onClick={() => go(tab, { view: "tensor", tensor, rows, cols: `0:${2 * ROWS_AROUND}`, at: `${id},0` })}
          >
            {label}
          </Button>
        ))}
      </div>
      {model.may_edit && <TokenEditor key={id} tab={tab} model={model.id} token={id} />}
    </section>
  );
}

function TokenEditor({ tab, model, token }: { tab: Tab; model: number; token: number }) {
  const { value: edits } = useCall((options) => call("token_edits", { model, token }, options), []);
  const isTyping = useSignal(false);
  if (!edits) return null;
  if (isTyping.value) {
    const edit = (value: string) => ({ ...edits.text, value });
    const close = () => (isTyping.value = false);
    return <EditForm tab={tab} label="New text, as stored" text={edits.text.value ?? ""} edit={edit} onClose={close} />;
  }
  return (
    <div class="links">
      <Button onClick={() => (isTyping.value = true)}>Edit the text</Button>
      <Menu label="Role or type">
        {edits.choices.map(({ label, changes }) => (
          <Button key={label} class="plain" onClick={() => editingOf(tab).offer(changes)}>
            {label}
          </Button>
        ))}
      </Menu>
    </div>
  );
}

export function SpecialTokens({ info, onChoose }: { info: TokenizerInfo; onChoose: (token: number) => void }) {
  return (
    <section aria-label="Special tokens">
      <h3>Special tokens</h3>
      {!info.special.some((token) => token.stops) && <p class="muted">No token ends generation.</p>}
      <ul class="special">
        {info.special.map((token) => (
          <li key={token.id}>
            <Button class="plain link mono clip" onClick={() => onChoose(token.id)}>
              {token.stored}
            </Button>
            <span class="mono muted">{token.id}</span>
            <span class="muted">{rolesOf(token)}</span>
          </li>
        ))}
      </ul>
    </section>
  );
}
