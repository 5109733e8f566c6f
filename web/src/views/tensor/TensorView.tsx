import "./tensor.css";
import { useEffect, useLayoutEffect, useMemo } from "preact/hooks";
import type { NoSuchTensor } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { allRows } from "../../heatmap/address";
import type { Span } from "../../heatmap/camera";
import { asksStored } from "../../state/place";
import type { Tab, ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { Button, Pending } from "../../ui/controls";
import { useCall } from "../../ui/useCall";
import { AnatomyPanel } from "./AnatomyPanel";
import { Distribution } from "./Distribution";
import { StoredNotice } from "./Members";
import { Measuring } from "./measuring";
import { TensorState } from "./state";
import { Bytes, Numbers } from "./Tables";
import { TensorPlot } from "./TensorPlot";
import { Title, Tools } from "./Toolbars";

const MEASURED_WHOLE_UP_TO = 2 ** 28; // weights; past that, statistics start with the slice in view

export function TensorView({ tab, model, onShown }: ViewProps) {
  const visit = tab.visit.value;
  useLayoutEffect(() => {
    onShown();
    performance.mark("view-start");
  }, [visit]);
  // The last state stays on screen until the next is ready, so that the controls keep their focus.
  const loading = useCall(
    async (options) => {
      const { tensor = model.first_tensor ?? "", mode = "value" } = tab.place.peek();
      const subject = { model: model.id, tensor, stored: asksStored(tab.place.peek()) };
      const info = await call("tensor_info", { subject, mode }, options);
      return "near" in info ? info : new TensorState(tab, model, info, visit);
    },
    [visit],
  );
  if (!loading.value) return <Pending outcome={loading} />;
  return loading.value instanceof TensorState ? (
    <Tensor view={loading.value} />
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

function useMeasuring(view: TensorState, rows: Span, wanted: boolean): Measuring {
  const { subject } = view;
  const measuring = useMemo(
    () => new Measuring(view.model, subject, rows),
    [subject.tensor, subject.stored, ...rows, wanted],
  );
  const ready = wanted && view.settled && !view.info.matrix.problem;
  useEffect(() => void (ready && measuring.offer()), [measuring, ready]);
  useEffect(() => () => measuring.stop(), [measuring]);
  return measuring;
}

function Tensor({ view }: { view: TensorState }) {
  const { info, slice } = view;
  useLayoutEffect(() => view.start(), [view]);

  const extent = view.tab.keep<"whole" | "slice" | null>("statistics.extent", null);
  const whole = extent.value ? extent.value === "whole" : allRows(info) * info.cols <= MEASURED_WHOLE_UP_TO;
  const ofSlice = useMeasuring(view, [slice.firstRow, slice.firstRow + slice.rows], true);
  const stacked = whole && slice.rows < allRows(info);
  const ofStack = useMeasuring(view, [0, allRows(info)], stacked);

  return (
    <div class="tensor">
      <section class="stage" aria-label="Tensor">
        <Title view={view} />
        <StoredNotice view={view} />
        {info.shortfall && <p class="problem failure">{info.shortfall}</p>}
        {info.matrix.problem ? <p class="problem">{info.matrix.problem}</p> : <Tools view={view} />}
        {view.display === "picture" && <TensorPlot view={view} measuring={ofSlice} />}
        {view.display === "numbers" && <Numbers key={view.visit} view={view} />}
        {view.display === "hex" && info.has_bytes && <Bytes key={view.visit} view={view} />}
      </section>
      {!info.matrix.problem && (
        <aside aria-label="Details">
          <AnatomyPanel view={view} />
          <Distribution
            view={view}
            measuring={stacked ? ofStack : ofSlice}
            extent={slice.index && { value: whole ? "whole" : "slice", onChange: (chosen) => (extent.value = chosen) }}
          />
        </aside>
      )}
    </div>
  );
}
