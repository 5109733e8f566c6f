import "./overview.css";
import type { ComponentChildren } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { OverviewInfo, Slice } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab, ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { Button, Pending, Swatch } from "../../ui/controls";
import { countText, plural, shareText, sizeText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import { ChecksSection } from "./ChecksSection";
import { OllamaSection } from "./OllamaSection";
import { StackSection } from "./StackSection";

export function Overview({ tab, model, onShown }: ViewProps) {
  const loading = useCall((options) => call("overview", { model: model.id }, options), []);
  const info = loading.value;
  useLayoutEffect(() => {
    if (info || loading.error) onShown();
  }, [info, loading.error]);
  if (!info) return <Pending outcome={loading} />;
  return (
    <div class="overview">
      <section class="head" aria-label="Summary">
        <h2 class="clip">{info.title}</h2>
        <p class="muted">{info.purpose}</p>
        <dl>
          {info.facts.map(({ label, value, remark }) => (
            <div key={label}>
              <dt class="muted">{label}</dt>
              <dd>
                {value} {remark && <small class="muted">({remark})</small>}
              </dd>
            </div>
          ))}
        </dl>
      </section>
      <ChecksSection tab={tab} model={model} />
      {info.ollama && <OllamaSection tab={tab} info={info.ollama} />}
      {model.tensor_count > 0 && (
        <div class="columns">
          <div class="structure">
            {info.stacks.map((stack, index) => (
              <StackSection key={stack.prefix} tab={tab} model={model.id} stack={stack} index={index} />
            ))}
            {info.more_stacks > 0 && <p class="muted rest">Explore lists {plural(info.more_stacks, "more stack")}.</p>}
            {info.outside_count > 0 && <Outside tab={tab} info={info} />}
          </div>
          <div class="shares">
            <Part title="Types" sentences={info.quantization}>
              <Slices slices={info.types} />
              <ul class="fallbacks" aria-label="Fallbacks">
                {info.fallbacks.map(({ type, colour, wanted, count, which }) => (
                  <li key={type + wanted + which}>
                    <Swatch colour={colour}>
                      {plural(count, "tensor")} in {type}
                    </Swatch>{" "}
                    in place of {wanted}: <span class="muted">{which}</span>
                  </li>
                ))}
              </ul>
            </Part>
            <Part title="Parameters">
              <Slices slices={info.components} />
            </Part>
            {info.embedding.length > 0 && <Part title="Embedding" sentences={info.embedding} />}
          </div>
        </div>
      )}
    </div>
  );
}

function Part({ title, sentences, children }: { title: string; sentences?: string[]; children?: ComponentChildren }) {
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      {sentences?.map((sentence) => (
        <p key={sentence}>{sentence}</p>
      ))}
      {children}
    </section>
  );
}

function Slices({ slices }: { slices: Slice[] }) {
  return (
    <>
      <div class="bar" aria-hidden="true">
        {slices.map(({ label, colour, share }) => (
          <i key={label} style={{ background: colour, flexGrow: share }} />
        ))}
      </div>
      <table>
        <thead class="muted">
          <tr>
            <td />
            {["Tensors", "Weights", "Share", "Size"].map((heading) => (
              <th key={heading}>{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {slices.map((slice) => (
            <tr key={slice.label}>
              <th scope="row">
                <Swatch colour={slice.colour}>{slice.label}</Swatch>
              </th>
              <td>{countText(slice.tensors)}</td>
              <td>{slice.parameters}</td>
              <td>{shareText(slice.share)}</td>
              <td>{sizeText(slice.bytes)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}

function Outside({ tab, info }: { tab: Tab; info: OverviewInfo }) {
  const more = info.outside_count - info.outside.length;
  return (
    <Part title={info.stacks.length ? "Outside the layers" : "Tensors"}>
      <table class="outside">
        <tbody>
          {info.outside.map(({ tensor, label, shape, type, colour, bytes }) => (
            <tr key={tensor}>
              <th scope="row">
                <Button class="plain link mono clip" onClick={() => go(tab, { view: "tensor", tensor })}>
                  {label}
                </Button>
              </th>
              <td>{shape}</td>
              <td>
                <Swatch colour={colour}>{type}</Swatch>
              </td>
              <td>{sizeText(bytes)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {more > 0 && <p class="muted">Explore lists {countText(more)} more.</p>}
    </Part>
  );
}
