/** What was examined and what was not, a row for each part of the model. */

import type { ExaminedRow } from "../../engine/calls.gen";

const MARKS: Record<ExaminedRow["state"], string> = {
  checked: "M2 6.5l3 3 5-7",
  partial: "M6 1.5a4.5 4.5 0 100 9 4.5 4.5 0 100-9v9",
  running: "M6 1.5a4.5 4.5 0 104.5 4.5",
  skipped: "M6 1.5a4.5 4.5 0 100 9 4.5 4.5 0 100-9",
  absent: "M2.5 6h7",
};

export function ExaminedList({ rows }: { rows: ExaminedRow[] }) {
  return (
    <section class="examined" aria-label="What was examined">
      <h3>What was examined</h3>
      <table>
        <tbody>
          {rows.map(({ part, state, label, text }) => (
            <tr key={part} class={state}>
              <th scope="row">{part}</th>
              <td>
                <svg viewBox="0 0 12 12" aria-hidden="true">
                  <path d={MARKS[state]} />
                </svg>
                {label}
              </td>
              <td class="muted">{text}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
