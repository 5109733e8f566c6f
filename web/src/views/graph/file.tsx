/** The drawing as an SVG file. */

import { render } from "preact";
import { theme } from "../../ui/theme";
import type { Drawing } from "./layout";
import { Picture, SANS } from "./Picture";
import { columns, LETTER } from "./sizes";

const CAPTION = 32;
const NOT_XML = /[\ufffe\uffff]/g; // Python has escaped the control characters

export function svgFile(drawing: Drawing, caption: string): Blob {
  const width = Math.ceil(Math.max(drawing.width, columns(caption) * LETTER + 28));
  const height = Math.ceil(drawing.height + CAPTION);
  const holder = document.createElement("div");
  render(
    <svg width={width} height={height} viewBox={`0 0 ${width} ${height}`}>
      <title>{caption}</title>
      <rect width={width} height={height} fill={theme.value.page} />
      <text x="14" y="22" font-family={SANS} font-size="12" fill={theme.value.muted}>
        {caption}
      </text>
      <g transform={`translate(${(width - drawing.width) / 2} ${CAPTION})`}>
        <Picture drawing={drawing} />
      </g>
    </svg>,
    holder,
  );
  const text = new XMLSerializer().serializeToString(holder.firstChild as Node);
  render(null, holder);
  return new Blob([text.replace(NOT_XML, "\ufffd")], { type: "image/svg+xml" });
}
