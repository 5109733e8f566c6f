/** A Python expression from the engine, set as arithmetic, with each term in its own colour. */

import type { Anatomy } from "../../engine/calls.gen";

const SIGNS: Record<string, string> = { " ** ": "^", " * ": " × ", " - ": " − " };

/** Terms are coloured by their order in the type's declaration. */
export const termClass = (anatomy: Anatomy, name: string) =>
  `term-${anatomy.terms.findIndex((term) => term.name === name)}`;

export function Formula({ anatomy, filled }: { anatomy: Anatomy; filled?: boolean }) {
  const parts = anatomy.formula.split(/([a-z]+)/).map((part) => {
    const term = anatomy.terms.find(({ name }) => name === part);
    if (!term) return part.replace(/ \*\* | \* | - /g, (sign) => SIGNS[sign] ?? sign);
    const number = term.text.startsWith("-") && anatomy.formula !== part ? `(${term.text})` : term.text;
    return <span class={termClass(anatomy, part)}>{filled ? number : part}</span>;
  });
  return <>{parts}</>;
}
