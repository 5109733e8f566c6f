/** The verdict, the prompt's tokens, and the likeliest next ones. */

import { Button } from "../../ui/controls";
import { countText, plural, shareText } from "../../ui/format";
import type { PaneProps } from "./pane";

const LAST_TOKENS = 48;

export function Answer({ tab, pass: { tokens }, state, isRunning, visit }: PaneProps) {
  const isCut = state.verdict === "incomplete" && !isRunning;
  const hidden = Math.max(tokens.length - LAST_TOKENS, 0);
  const { pane = "step", step = state.focus } = tab.place.value;
  const isElsewhere = state.verdict === "wrong" && (pane !== "step" || step !== state.focus);
  return (
    <>
      <section class={`answer ${isRunning ? "running" : state.verdict}`} aria-label="Verdict">
        <p role="status">
          <b>{isRunning ? "Tracing…" : state.headline}</b>
          {isCut && " It was stopped, so this is no verdict."}
          {isElsewhere && (
            <Button class="plain link" onClick={() => visit({ pane: "step", step: undefined })}>
              Show it
            </Button>
          )}
        </p>
        {state.lines.map((line) => (
          <p key={line}>{line}</p>
        ))}
      </section>
      <section class="next" aria-label="Next token">
        <h2>
          {state.top.length ? "Likeliest after " : "The prompt has "}
          {plural(tokens.length, "token")}
        </h2>
        <p class="prompt mono">
          {hidden > 0 && <span class="muted">{countText(hidden)} more… </span>}
          {tokens.slice(hidden).map((token) => (
            <bdi>{token}</bdi>
          ))}
        </p>
        {state.top.length > 0 && (
          <ol class="mono" aria-label="Likeliest next tokens">
            {state.top.map(({ id, label, probability }) => (
              <li key={id} style={{ "--share": `${100 * probability}%` }} title={`Token ${id}`}>
                <bdi class="clip">{label}</bdi> <span>{shareText(probability)}</span>
              </li>
            ))}
          </ol>
        )}
      </section>
    </>
  );
}
