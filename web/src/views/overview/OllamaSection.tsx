import type { OllamaInfo } from "../../engine/calls.gen";
import { choose } from "../../state/opening";
import type { Tab } from "../../state/tab";
import { Button } from "../../ui/controls";
import { sizeText } from "../../ui/format";

/** What Ollama keeps beside the GGUF. */
export function OllamaSection({ tab, info }: { tab: Tab; info: OllamaInfo }) {
  return (
    <section class="ollama" aria-label="Ollama">
      <h3>Ollama</h3>
      <p>{info.prompting}</p>
      <ul>
        {info.companions.map(({ name, role, bytes, path, link }) => (
          <li key={name}>
            <span class="muted">{role}</span>
            {path ? (
              <span>
                <Button class="plain link mono" onClick={() => choose(tab, { path, link })}>
                  {name}
                </Button>{" "}
                <span class="muted">{sizeText(bytes)}</span>
              </span>
            ) : (
              <span class="failure">missing</span>
            )}
          </li>
        ))}
        {info.settings.map(({ label, value }) => (
          <li key={label + value}>
            <span class="muted">{label}</span>
            <span class="mono">{value}</span>
          </li>
        ))}
      </ul>
      {info.template && (
        <details open={info.template.split("\n").length <= 8}>
          <summary>Template</summary>
          <pre class="mono">{info.template}</pre>
        </details>
      )}
    </section>
  );
}
