/** One weight: its formula, its block's bytes, and the bits behind each term. */

import type { Term } from "../../engine/calls.gen";
import { Formula, termClass } from "../../heatmap/Formula";
import { countText, hexText, plural } from "../../ui/format";
import type { TensorState } from "./state";

export function AnatomyPanel({ view }: { view: TensorState }) {
  const anatomy = view.anatomy.value;
  if (!anatomy) {
    return (
      <section class="anatomy" aria-label="Weight">
        <h3>Weight</h3>
        <p class="muted">Point at a weight to take it apart. Click to pin it.</p>
      </section>
    );
  }
  const pinned = view.pin.value && view.valuesAt(view.pin.value);
  const bytes = anatomy.block_hex.match(/../g) ?? [];
  // A float's own value is told by its three fields. Where terms share a byte, the first colours it.
  const terms = anatomy.terms.filter(({ name }) => name !== "x" || anatomy.terms.length === 1);
  const ownerOf = (byte: number) => terms.find(({ bits }) => bits.some((bit) => bit >> 3 === byte))?.name;
  return (
    <>
      <section class="anatomy" aria-label="Weight">
        <div class="heading">
          <h3>Weight</h3>
          <span class="mono muted clip">
            [{anatomy.index.join(", ")}]{pinned && " pinned"}
          </span>
          <output class="mono">{anatomy.text}</output>
        </div>
        <p class="mono">
          <Formula anatomy={anatomy} />
        </p>
        <p class="mono filled">
          = <Formula anatomy={anatomy} filled />
        </p>
      </section>
      <section aria-label="Block">
        <div class="heading">
          <h3>Block {countText(anatomy.block_index)}</h3>
          <span class="muted clip">
            {plural(anatomy.block_weights, "weight")} in {plural(bytes.length, "byte")} at{" "}
            {hexText(anatomy.block_offset)}
          </span>
        </div>
        <div class="bytes mono">
          {bytes.map((hex, at) => {
            const owner = ownerOf(at);
            return (
              <span key={at} class={owner && termClass(owner)}>
                {hex}
              </span>
            );
          })}
        </div>
        <table class="terms">
          {terms.map((term) => (
            <tr key={term.name}>
              <th class={`mono ${termClass(term.name)}`} scope="row">
                {term.name}
              </th>
              <td class="muted">
                {term.meaning}: {term.where}
              </td>
              <td class="mono bits">
                <Bits term={term} bytes={bytes} />
              </td>
            </tr>
          ))}
        </table>
      </section>
    </>
  );
}

/** The bytes that hold a term, high bit first, with the term's own bits lit. */
function Bits({ term, bytes }: { term: Term; bytes: string[] }) {
  const used = [...new Set(term.bits.map((bit) => bit >> 3))];
  return (
    <>
      {used.slice(0, 8).map((byte) => (
        <span key={byte} class="byte">
          {[7, 6, 5, 4, 3, 2, 1, 0].map((bit) => (
            <span key={bit} class={term.bits.includes(8 * byte + bit) ? termClass(term.name) : "unlit"}>
              {(Number.parseInt(bytes[byte] ?? "0", 16) >> bit) & 1}
            </span>
          ))}
        </span>
      ))}
    </>
  );
}
