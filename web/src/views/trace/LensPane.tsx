/** The logit lens: each token's best guess at the next one, after each layer. */

import type { Lens, TokenGuess } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Button, scrollable } from "../../ui/controls";
import { countText, shareText } from "../../ui/format";
import { Fetched } from "./Fetched";
import type { PaneProps } from "./pane";

const TOKENS_PER_PAGE = 8;

export function LensPane(props: PaneProps) {
  const { tab, pass, isRunning, visit } = props;
  const total = pass.tokens.length;
  const within = (place: number) => Math.max(Math.min(place, total - TOKENS_PER_PAGE), 0);
  const asked = Number.parseInt(tab.place.value.tokens ?? "", 10);
  const start = within(Number.isNaN(asked) ? total : asked);
  const stop = Math.min(start + TOKENS_PER_PAGE, total);
  const turn = (label: string, sign: string, to: number) => (
    <Button
      label={label}
      disabled={within(to) === start}
      onClick={() => visit({ tokens: `${within(to)}:${within(to) + TOKENS_PER_PAGE}` })}
    >
      {sign}
    </Button>
  );
  if (isRunning) return <p class="centred muted">They are worked out when the pass has ended.</p>;
  return (
    <>
      <div class="toolbar">
        {total > TOKENS_PER_PAGE && (
          <>
            {turn("First tokens", "«", 0)}
            {turn("Earlier tokens", "‹", start - TOKENS_PER_PAGE)}
            {turn("Later tokens", "›", start + TOKENS_PER_PAGE)}
            {turn("Last tokens", "»", total)}
          </>
        )}
        <span class="muted">
          The best guess after tokens {countText(start)} to {countText(stop - 1)}. Bold agrees with the last row.
        </span>
      </div>
      <Fetched
        key={start}
        {...props}
        load={(allowed, options) => call("trace_lens", { model: pass.model, start, stop, allowed }, options)}
      >
        {(lens) => <Table lens={lens} tokens={pass.tokens.slice(start, stop)} />}
      </Fetched>
    </>
  );
}

function Table({ lens: { rows }, tokens }: { lens: Lens; tokens: string[] }) {
  return (
    <div class="scrolling lens" {...scrollable("Best guesses")}>
      <table class="mono" aria-label="Best guess after each layer">
        <thead>
          <tr>
            <th class="muted">Layer</th>
            {tokens.map((token) => (
              <th class="clip" title={token}>
                <bdi>{token}</bdi>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(({ layer, guesses }) => (
            <tr key={layer}>
              <th scope="row" class="muted">
                {layer}
              </th>
              {guesses.map((guess, i) => (
                <Cell guess={guess} isFinal={guess.id === rows.at(-1)?.guesses[i]?.id} />
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Cell({ guess: { id, label, probability }, isFinal }: { guess: TokenGuess; isFinal: boolean }) {
  if (Number.isNaN(probability)) return <td class="failure">NaN</td>;
  return (
    <td style={{ "--share": `${100 * probability}%` }} title={`${label}, token ${id}: ${shareText(probability)}`}>
      <div>
        <bdi class={isFinal ? "clip final" : "clip"}>{label}</bdi> <small>{Math.round(100 * probability)}%</small>
      </div>
    </td>
  );
}
