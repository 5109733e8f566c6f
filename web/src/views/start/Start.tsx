import "./start.css";
import { LinkBox } from "../../panels/LinkBox";
import { openLink } from "../../state/opening";
import { pick } from "../../state/picked";
import { pickFiles, receive } from "../../state/receiving";
import { storedAddress } from "../../state/stored";
import { Button } from "../../ui/controls";
import { StoredModels } from "./StoredModels";

const EXAMPLES = [
  { link: "./sample.gguf", name: "Built-in sample", note: "synthetic: random weights, seven types" },
  { link: "HuggingFaceTB/SmolLM2-135M-Instruct", note: "a small safetensors checkpoint" },
  { link: "bartowski/SmolLM2-135M-Instruct-GGUF", note: "the same model in many quants" },
  { link: "ggml-org/gpt-oss-20b-GGUF", note: "a mixture of experts in MXFP4" },
];

export function Start() {
  return (
    <div class="sheet start">
      <h1>See inside a model file</h1>
      <p class="muted">GGUF and safetensors, from the whole file down to the bits of one weight.</p>
      <div class="drop-zone">
        <h2>Drop files or a folder anywhere</h2>
        <p class="muted">Any size. They are read in place, and nothing leaves this device.</p>
        <div>
          <Button class="primary" onClick={pickFiles}>
            Open files
          </Button>
          <Button onClick={() => pick("folder", receive)}>Open a folder</Button>
        </div>
      </div>
      <LinkBox />
      {storedAddress && <StoredModels />}
      <h2>Or try one</h2>
      <ul>
        {EXAMPLES.map(({ link, name, note }) => (
          <li key={link}>
            <Button class="plain link" onClick={() => openLink(link)}>
              {name ?? link}
            </Button>
            <span class="muted">{note}</span>
          </li>
        ))}
      </ul>
    </div>
  );
}
