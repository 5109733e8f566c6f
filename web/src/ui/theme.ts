/** The style sheet's colours and fonts, for drawing on a canvas. */

import { signal } from "@preact/signals";

const NAMES = [
  "page",
  "bar",
  "line",
  "text",
  "muted",
  "accent",
  "error",
  "warning",
  "negative",
  "zero",
  "positive",
] as const;
const dark = matchMedia("(prefers-color-scheme: dark)");

export type Theme = Record<(typeof NAMES)[number], string> & { dark: boolean; font: string };

function read(): Theme {
  const style = getComputedStyle(document.documentElement);
  const colours = Object.fromEntries(NAMES.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  return { ...colours, dark: dark.matches, font: `11px ${style.getPropertyValue("--mono")}` } as Theme;
}

export const theme = signal(read());

function refresh(): void {
  theme.value = read();
}
dark.addEventListener("change", refresh);
document.fonts.addEventListener("loadingdone", refresh);
addEventListener("load", refresh);

/** Size a canvas for its screen, and return a cleared context that draws in CSS pixels. */
export function prepare(canvas: HTMLCanvasElement, width: number, height: number): CanvasRenderingContext2D {
  const [across, down] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const context = canvas.getContext("2d") as CanvasRenderingContext2D;
  context.reset();
  context.scale(across / width, down / height);
  context.font = theme.value.font;
  context.textRendering = "optimizeSpeed"; // no ligatures, which would turn <| into a triangle
  context.textBaseline = "middle";
  return context;
}
