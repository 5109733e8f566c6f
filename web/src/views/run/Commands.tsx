import { signal } from "@preact/signals";
import type { Calls, RunPlan } from "../../engine/calls.gen";
import { bound, Choices, CopyButton } from "../../ui/controls";

type Shell = Calls["run_plan"]["args"]["shell"];

export const shell = signal<Shell>(navigator.userAgent.includes("Windows") ? "powershell" : "posix");
const SHELLS: [Shell, string][] = [
  ["posix", "POSIX shell"],
  ["powershell", "PowerShell"],
];

export function Commands({ plan, local }: { plan: RunPlan; local: boolean }) {
  return (
    <section class="commands" aria-label="Commands">
      <div class="toolbar">
        <h2>Commands</h2>
        <span class="muted clip">{local && "for the folder that holds what you opened"}</span>
        <span class="spacer" />
        <Choices label="Shell" options={SHELLS} {...bound(shell)} />
      </div>
      <ul>
        {plan.commands.map(({ name, purpose, line }) => (
          <li key={name} aria-label={name}>
            <p>
              <b>{name}</b> <span class="muted">{purpose}</span>
            </p>
            <CopyButton text={async () => line}>Copy</CopyButton>
            <code>{line.split(/( )/).map((word) => (word === " " ? word : <span>{word}</span>))}</code>
          </li>
        ))}
        {plan.downloads.length > 0 && (
          <li class="downloads">
            <b>download links</b>
            {plan.downloads.map(({ name, url }) => (
              <a key={url} class="mono" href={url} target="_blank" rel="noreferrer">
                {name}
              </a>
            ))}
          </li>
        )}
      </ul>
    </section>
  );
}
