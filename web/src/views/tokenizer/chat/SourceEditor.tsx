/** A transparent textarea over a highlighted copy of its text. Both wrap alike, and scroll as one. */

import type { RefObject } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { highlight } from "./highlight";

// Past this, a line for each line and a span for each word would stall the page. Real templates reach 20,000.
const LONGEST_HIGHLIGHTED = 60_000;

interface Props {
  source: string;
  faultyLine: number | null;
  input: RefObject<HTMLTextAreaElement | null>;
  onInput: (source: string) => void;
}

export function SourceEditor({ source, faultyLine, input, onInput }: Props) {
  const lines = useMemo(
    () => (source.length > LONGEST_HIGHLIGHTED ? null : highlight(source.replace(/\r\n?/g, "\n"))),
    [source],
  );
  const faulty = useRef<HTMLDivElement>(null);
  useEffect(() => {
    // While someone types in it, the caret decides what is in view.
    if (document.activeElement !== input.current) faulty.current?.scrollIntoView({ block: "nearest" });
  }, [faultyLine]);
  return (
    <div class="source mono">
      <div class={lines ? "layers highlighted" : "layers"}>
        <div aria-hidden="true">
          {lines?.map((runs, i) => (
            <div
              key={i}
              class={i + 1 === faultyLine ? "line faulty" : "line"}
              ref={i + 1 === faultyLine ? faulty : null}
            >
              {runs.map(([shade, text], j) => (
                <span key={j} class={`jinja-${shade}`}>
                  {text}
                </span>
              ))}
            </div>
          ))}
        </div>
        <textarea
          ref={input}
          aria-label="Template source"
          placeholder="Paste a Jinja chat template"
          spellcheck={false}
          autocapitalize="off"
          value={source}
          onInput={(event) => onInput(event.currentTarget.value)}
        />
      </div>
    </div>
  );
}

export function goToLine(input: HTMLTextAreaElement | null, line: number): void {
  if (!input) return;
  const start = input.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  input.setSelectionRange(start, start);
  input.focus();
  input.parentElement?.querySelector(".faulty")?.scrollIntoView({ block: "nearest" });
}
