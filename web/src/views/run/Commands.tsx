import { signal } from "@preact/signals";
import type { CommandLine, Conversion, RunPlan } from "../../engine/calls.gen";
import { ShellChoice } from "../../panels/ShellChoice";
import { bound, Choices, CopyButton } from "../../ui/controls";

const program = signal<"app" | "separate">("app");
const PROGRAMS: [typeof program.value, string][] = [
  ["app", "llama cli"],
  ["separate", "llama-cli"],
];

export function Commands({ plan, local }: { plan: RunPlan; local: boolean }) {
  return (
    <section class="commands" aria-label="Commands">
      <div class="toolbar">
        <h2>Commands</h2>
        <span class="muted clip">{local && "for the folder that holds what you opened"}</span>
        <span class="spacer" />
        {plan.commands.some((command) => command.app_line) && (
          <Choices label="Spelling" options={PROGRAMS} {...bound(program)} />
        )}
        <ShellChoice />
      </div>
      {plan.conversion && <Converts conversion={plan.conversion} />}
      <ul>
        {plan.commands.map((command) => (
          <Command key={command.name} command={command} />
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

const ANSWERS = { yes: "Converts to GGUF", no: "Does not convert to GGUF", unknown: "May convert to GGUF" };

function Converts({ conversion: { converts, reason, advice } }: { conversion: Conversion }) {
  return (
    <p class="verdict" role="status" aria-label="Conversion">
      <b class={converts === "no" ? "failure" : ""}>{ANSWERS[converts]}</b>
      <span>{reason}</span>
      {advice && <span class="muted">{advice}</span>}
    </p>
  );
}

function Command({ command: { name, purpose, line, app_line } }: { command: CommandLine }) {
  const shown = (program.value === "app" && app_line) || line;
  return (
    <li aria-label={name}>
      <p>
        <b>{name}</b> <span class="muted">{purpose}</span>
      </p>
      <CopyButton text={async () => shown}>Copy</CopyButton>
      <code>{shown.split(/( )/).map((word) => (word === " " ? word : <span>{word}</span>))}</code>
    </li>
  );
}
