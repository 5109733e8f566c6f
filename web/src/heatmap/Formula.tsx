/** A Python expression from the engine, set as arithmetic, with each term in its own colour. */

import type { Anatomy } from "../engine/calls.gen";

const SIGNS: Record<string, string> = { " ** ": "^", " * ": " × ", " - ": " − " };

// Terms that share a colour never occur in one type, unless one is looked up by the other.
const TONES = [
  ["d"],
  ["sc", "e", "exponent"],
  ["q", "mantissa", "x"],
  ["dmin", "v", "byte", "g"],
  ["m", "s", "delta", "sign", "z"],
  ["scale"],
];

export const termClass = (name: string) =>
  `term-${Math.max(
    TONES.findIndex((names) => names.includes(name)),
    0,
  )}`;

export function Formula({ anatomy, filled }: { anatomy: Anatomy; filled?: boolean }) {
  const parts = anatomy.formula.split(/([a-z]+)/).map((part) => {
    const term = anatomy.terms.find(({ name }) => name === part);
    if (!term) return part.replace(/ \*\* | \* | - /g, (sign) => SIGNS[sign] ?? sign);
    const number = term.text.startsWith("-") && anatomy.formula !== part ? `(${term.text})` : term.text;
    return <span class={termClass(part)}>{filled ? number : part}</span>;
  });
  return <>{parts}</>;
}
