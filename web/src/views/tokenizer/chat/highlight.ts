/** Colouring Jinja. It only has to look right: Python does the parsing. */

export type Shade = "text" | "comment" | "delimiter" | "keyword" | "literal" | "code";
export type Run = [shade: Shade, text: string];

// Each of these may run to the end of the source, so that something unclosed is scanned only once.
const STRING = /"(?:[^"\\]|\\.?)*"?|'(?:[^'\\]|\\.?)*'?/s.source;
const OUTSIDE = /(?<comment>\{#.*?(?:#\}|$))|(?<delimiter>\{[{%][-+]?)|(?<text>.[^{]*)/sy;
// The first word of a statement, or an operator.
const KEYWORDS = /(?<=\{%[-+]?\s{0,16})\w+|if|else|in|is|not|and|or/.source;
const INSIDE = new RegExp(
  [
    "(?<delimiter>[-+]?[%}]\\})",
    `(?<literal>${STRING}|(?:\\d+|[Tt]rue|[Ff]alse|[Nn]one)\\b)`,
    `(?<keyword>(?:${KEYWORDS})\\b)`,
    "(?<code>\\.?\\w+|.)",
  ].join("|"),
  "sy",
);

/** The runs of each line. */
export function highlight(source: string): Run[][] {
  let line: Run[] = [];
  const lines = [line];
  let pattern = OUTSIDE;
  for (let at = 0; at < source.length; ) {
    pattern.lastIndex = at;
    const [shade, text] = Object.entries(pattern.exec(source)?.groups ?? {}).find(([, found]) => found) as Run;
    at += text.length;
    if (shade === "delimiter") pattern = pattern === OUTSIDE ? INSIDE : OUTSIDE;
    for (const [i, part] of text.split("\n").entries()) {
      if (i) {
        line = [];
        lines.push(line);
      }
      const last = line.at(-1);
      if (last?.[0] === shade) last[1] += part;
      else line.push([shade, part]);
    }
  }
  return lines;
}
