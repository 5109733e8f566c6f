/** What was examined and what was not, a row for each part of the model. */

import type { ExaminedRow } from "../../engine/calls.gen";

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
                <i />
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
