import "./tensor.css";
import { useEffect, useLayoutEffect, useMemo } from "preact/hooks";
import type { Span } from "../../canvas/camera";
import type { NoSuchTensor } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";
import { Button, Pending } from "../../ui/controls";
import { useCall } from "../../ui/useCall";
import { ImportanceStrip } from "../companions/ImportanceStrip";
import type { ViewProps } from "../shell/views";
import { AnatomyPanel } from "./AnatomyPanel";
import { allRows } from "./address";
import { Distribution } from "./Distribution";
import { Legend } from "./Legend";
import { Measuring } from "./measuring";
import { marginsOf } from "./overlay";
import { Plot } from "./Plot";
import { Scope } from "./scope";
import { Bytes, Numbers } from "./Tables";
import { Title, Tools } from "./Toolbars";

const MEASURED_WHOLE_UP_TO = 2 ** 28; // weights; past that, statistics start with the slice in view

export function TensorView({ tab, model, onShown }: ViewProps) {
  const visit = tab.visit.value;
  useLayoutEffect(() => {
    onShown();
    performance.mark("view-start");
  }, [visit]);
  // The last scope stays on screen until the next is ready, so that the controls keep their focus.
  const loading = useCall(
    async (options) => {
      const tensor = tab.place.peek().tensor ?? model.first_tensor ?? "";
      const info = await call("tensor_info", { model: model.id, tensor }, options);
      return "near" in info ? info : new Scope(tab, model, info, visit);
    },
    [visit],
  );
  if (!loading.value) return <Pending outcome={loading} />;
  return loading.value instanceof Scope ? (
    <Microscope scope={loading.value} />
  ) : (
    <WrongName tab={tab} {...loading.value} />
  );
}

/** A near name keeps the rest of the link. */
function WrongName({ tab, message, near }: { tab: Tab } & NoSuchTensor) {
  return (
    <div class="centred">
      <p role="alert">{message}</p>
      {near.length > 0 && (
        <div class="toolbar near-names">
          <span class="muted">Did you mean</span>
          {near.map(({ name: tensor, label }) => (
            <Button key={tensor} class="mono" onClick={() => go(tab, { ...tab.place.value, tensor })}>
              {label}
            </Button>
          ))}
        </div>
      )}
      <Button onClick={() => go(tab, { view: "explore" })}>List the tensors in Explore</Button>
    </div>
  );
}

function useMeasuring(scope: Scope, rows: Span, wanted: boolean): Measuring {
  const measuring = useMemo(() => new Measuring(scope.model, scope.info, rows), [scope.info.name, ...rows, wanted]);
  const ready = wanted && scope.settled.value && !scope.info.problem;
  useEffect(() => void (ready && measuring.offer()), [measuring, ready]);
  useEffect(() => () => measuring.stop(), [measuring]);
  return measuring;
}

function Microscope({ scope }: { scope: Scope }) {
  const { info, slice } = scope;
  useLayoutEffect(() => scope.start(), [scope]);

  const extent = scope.tab.keep<"whole" | "slice" | null>("statistics.extent", null);
  const whole = extent.value ? extent.value === "whole" : allRows(info) * info.cols <= MEASURED_WHOLE_UP_TO;
  const ofSlice = useMeasuring(scope, [slice.firstRow, slice.firstRow + slice.rows], true);
  const stacked = whole && slice.rows < allRows(info);
  const ofStack = useMeasuring(scope, [0, allRows(info)], stacked);

  return (
    <div class="tensor">
      <section class="stage" aria-label="Tensor">
        <Title scope={scope} />
        {info.shortfall && <p class="problem failure">{info.shortfall}</p>}
        {info.problem ? <p class="problem">{info.problem}</p> : <Tools scope={scope} />}
        {scope.display === "picture" && <Plot key={scope.visit} scope={scope} measuring={ofSlice} />}
        {scope.display === "picture" && <Importance scope={scope} />}
        {scope.display === "picture" && <Legend scope={scope} />}
        {scope.display === "numbers" && <Numbers key={scope.visit} scope={scope} />}
        {scope.display === "hex" && info.has_bytes && <Bytes key={scope.visit} scope={scope} />}
      </section>
      {!info.problem && (
        <aside aria-label="Details">
          <AnatomyPanel scope={scope} />
          <Distribution
            scope={scope}
            measuring={stacked ? ofStack : ofSlice}
            extent={slice.index && { value: whole ? "whole" : "slice", onChange: (chosen) => (extent.value = chosen) }}
          />
        </aside>
      )}
    </div>
  );
}

function Importance({ scope }: { scope: Scope }) {
  const { info, slice } = scope;
  const shape = [...info.leading, info.rows, info.cols];
  const shown = { tensor: info.name, shape, slice: slice.index && slice.firstRow / info.rows };
  return <ImportanceStrip {...shown} camera={scope.camera} left={marginsOf(scope).left} />;
}
