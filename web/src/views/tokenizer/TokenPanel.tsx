/** One token in full, and the tokens that have a role. */

import type { TokenizerInfo, TokenRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { go } from "../../state/tabs";
import { Button } from "../../ui/controls";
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
    </section>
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
