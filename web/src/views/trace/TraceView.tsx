import "./trace.css";
import { useLayoutEffect } from "preact/hooks";
import { call } from "../../engine/client";
import type { Place } from "../../state/place";
import type { Tab, ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { tracingOf } from "../../state/tracing";
import { Banner, Button, Choices, scrollable } from "../../ui/controls";
import { sizeText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import { Answer } from "./Answer";
import { AttentionPane, ExpertsPane } from "./LayerPanes";
import { LensPane } from "./LensPane";
import { isSame, PromptForm, requestOf } from "./PromptForm";
import { type PaneProps, WHOLE } from "./pane";
import { StepGrid } from "./StepGrid";
import { StepPane } from "./StepPane";

export function TraceView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const outlook = useCall((options) => call("trace_outlook", { model: model.id }, options), []).value;
  const tracing = tracingOf(model);
  const [pass, state, costly] = [tracing.pass, tracing.state.value, tracing.costly.value];
  if (outlook?.refusal) {
    return (
      <div class="centred trace-note">
        <p role="alert">{outlook.refusal}</p>
        <Button onClick={() => go(tab, { ...tab.place.value, view: "checks" })}>Open the checks</Button>
      </div>
    );
  }
  const request = requestOf(tab, model);
  const visit = (place: Place) => go(tab, { ...tab.place.value, ...WHOLE, ...place });
  const props = pass && state && { tab, pass, state, visit, isRunning: !!tracing.progress.value };
  return (
    <div class="trace">
      <PromptForm tab={tab} model={model} isStale={!!pass && !isSame(pass.request, request)} />
      {tracing.failure.value && <Banner severity="error">{tracing.failure.value}</Banner>}
      {costly && isSame(costly.request, request) && (
        <Banner severity="info" actions={[{ label: "Download and trace", run: () => tracing.run(request, Infinity) }]}>
          This trace downloads up to {sizeText(costly.download)} of weights. None has been fetched for it yet.
        </Banner>
      )}
      {props ? (
        <div class="results" key={pass.key}>
          <div class="scrolling" {...scrollable("Results")}>
            <Answer {...props} />
            <StepGrid {...props} />
          </div>
          <Panes {...props} />
        </div>
      ) : (
        !tracing.progress.value && <Introduction tab={tab} download={outlook?.download ?? 0} />
      )}
    </div>
  );
}

function Introduction({ tab, download }: { tab: Tab; download: number }) {
  return (
    <div class="centred trace-note">
      <h2>Run the model over one prompt, step by step</h2>
      <p class="muted">
        It runs in float32 and reads one matrix at a time, so any size works. Hold it against another open model, or
        drop a dump of activations here, to find the first step that diverges.
      </p>
      {download > 0 && (
        <p>A trace downloads about {sizeText(download)} of weights, or more for a model with experts.</p>
      )}
      {tab.model.value?.may_tokenize && (
        <Button onClick={() => go(tab, { ...tab.place.value, view: "tokenizer", pane: "chat" })}>
          Take the prompt from a chat
        </Button>
      )}
    </div>
  );
}

function Panes(props: PaneProps) {
  const { tab, pass, visit } = props;
  const panes = [
    { name: "step", label: "Step", Pane: StepPane },
    { name: "lens", label: "Best guesses", Pane: LensPane },
    ...(pass.attention.length ? [{ name: "attention", label: "Attention", Pane: AttentionPane }] : []),
    ...(pass.experts.length ? [{ name: "experts", label: "Experts", Pane: ExpertsPane }] : []),
  ];
  const { name = "step", Pane = StepPane } = panes.find((pane) => pane.name === tab.place.value.pane) ?? {};
  return (
    <div class="pane">
      <div class="toolbar">
        <Choices
          label="Part of the trace"
          value={name}
          options={panes.map((pane) => [pane.name, pane.label])}
          onChange={(pane) => visit({ pane })}
        />
      </div>
      <Pane {...props} />
    </div>
  );
}
