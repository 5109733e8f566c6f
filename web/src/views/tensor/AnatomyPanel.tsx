/** One weight: its formula, its block's bytes, and the bits behind each term, there or in a member tensor. */

import type { Anatomy, Member, Term } from "../../engine/calls.gen";
import { Formula, termClass } from "../../heatmap/Formula";
import { Button } from "../../ui/controls";
import { countText, hexText, plural } from "../../ui/format";
import { goToMember } from "./Members";
import type { TensorState } from "./state";

export function AnatomyPanel({ view }: { view: TensorState }) {
  const anatomy = view.anatomy.value;
  const { unit } = view.info.matrix;
  const title = unit === "weight" ? "Weight" : "Stored number";
  if (!anatomy) {
    return (
      <section class="anatomy" aria-label={title}>
        <h3>{title}</h3>
        <p class="muted">Point at a {unit} to take it apart. Click to pin it.</p>
      </section>
    );
  }
  const pinned = view.pin.value && view.valuesAt(view.pin.value);
  const isOfBlock = (term: Term) => !view.isUnpacked || (!term.members.length && term.bits.length > 0);
  const [ofBlock, ofMembers] = [anatomy.terms.filter(isOfBlock), anatomy.terms.filter((term) => !isOfBlock(term))];
  return (
    <>
      <section class="anatomy" aria-label={title}>
        <div class="heading">
          <h3>{title}</h3>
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
      {ofMembers.length > 0 && <MemberTerms view={view} terms={ofMembers} />}
      {ofBlock.length > 0 && <Block anatomy={{ ...anatomy, terms: ofBlock }} unit={unit} />}
    </>
  );
}

const bytesOf = (hex: string) => hex.match(/../g) ?? [];

function Block({ anatomy, unit }: { anatomy: Anatomy; unit: string }) {
  const bytes = bytesOf(anatomy.block_hex);
  // A float's own value is told by its three fields. Where terms share a byte, the first colours it.
  const terms = anatomy.terms.filter(({ name }) => name !== "x" || anatomy.terms.length === 1);
  const ownerOf = (byte: number) => terms.find(({ bits }) => bits.some((bit) => bit >> 3 === byte))?.name;
  return (
    <section aria-label="Block">
      <div class="heading">
        <h3>Block {countText(anatomy.block_index)}</h3>
        <span class="muted clip">
          {plural(anatomy.block_weights, unit)} in {plural(bytes.length, "byte")} at {hexText(anatomy.block_offset)}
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
              <Bits
                name={term.name}
                bits={term.bits}
                bytes={bytes}
                shown={[...new Set(term.bits.map((bit) => bit >> 3))]}
              />
            </td>
          </tr>
        ))}
      </table>
    </section>
  );
}

/** A term that is looked up by another has the same bits, which are shown once. */
function MemberTerms({ view, terms }: { view: TensorState; terms: Term[] }) {
  return (
    <section aria-label="Terms">
      <div class="heading">
        <h3>Terms</h3>
        <span class="muted clip">and the stored numbers that hold them, high bit first</span>
      </div>
      {terms.map((term, at) => (
        <div key={term.name} class="member-term">
          <p>
            <span class={`mono ${termClass(term.name)}`}>
              {term.name} = {term.text}
            </span>{" "}
            <span class="muted">
              {term.meaning}
              {!term.members.length && term.where && `, in ${labelOf(view, term.where)}`}
            </span>
          </p>
          {terms.findIndex(({ where }) => where === term.where) === at &&
            term.members.map((member) => <Word key={member.offset} view={view} name={term.name} member={member} />)}
        </div>
      ))}
    </section>
  );
}

const labelOf = (view: TensorState, tensor: string) =>
  view.info.packed?.members.find(({ name }) => name === tensor)?.label ?? tensor;

function Word({ view, name, member }: { view: TensorState; name: string; member: Member }) {
  const bytes = bytesOf(member.hex);
  const inFileOrder = [...bytes.keys()];
  const shown = view.info.packed?.big_endian ? inFileOrder : inFileOrder.reverse();
  return (
    <div class="word mono">
      <Button class="plain link" onClick={() => goToMember(view, member)}>
        {labelOf(view, member.tensor)}[{member.index.join(", ")}]
      </Button>
      <span class="bits">
        <Bits name={name} bits={member.bits} bytes={bytes} shown={shown} />
      </span>
    </div>
  );
}

/** The `shown` bytes, high bit first, with the term's own bits lit. */
function Bits({ name, bits, bytes, shown }: { name: string; bits: number[]; bytes: string[]; shown: number[] }) {
  return (
    <>
      {shown.slice(0, 8).map((byte) => (
        <span key={byte} class="byte">
          {[7, 6, 5, 4, 3, 2, 1, 0].map((bit) => (
            <span key={bit} class={bits.includes(8 * byte + bit) ? termClass(name) : "unlit"}>
              {(Number.parseInt(bytes[byte] ?? "0", 16) >> bit) & 1}
            </span>
          ))}
        </span>
      ))}
    </>
  );
}
