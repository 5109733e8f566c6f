/** The error of every pair: as a picture by layer and role, and as a table. */

import { useEffect } from "preact/hooks";
import type { Calls, ResultRow, ValueState } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { imatrixInUse } from "../../state/comparing";
import { go, show, tabs } from "../../state/tabs";
import { Button, Filter, Pending, Select, scrollable, Waiting } from "../../ui/controls";
import { sizeText } from "../../ui/format";
import { LayerGrid } from "../../ui/LayerGrid";
import { List } from "../../ui/List";
import { useCall } from "../../ui/useCall";
import { useGrid } from "../../ui/useGrid";
import type { PaneProps } from "./pane";

type Measure = Calls["compare_grid"]["args"]["measure"];

/** In the order of a result's figures. */
export const MEASURES: [Measure, string][] = [
  ["relative", "Relative error"],
  ["weighted", "Weighted error"],
  ["rmse", "RMSE"],
  ["largest", "Max abs"],
  ["cosine", "Cosine"],
];

export function Values(props: PaneProps) {
  const { a, b, comparing } = props;
  const [version, progress, imatrix] = [comparing.version.value, comparing.progress.value, imatrixInUse()?.id ?? null];
  const loading = useCall(
    (options) => call("value_state", { which: comparing.which, imatrix }, options),
    [version, imatrix],
  );
  const state = loading.value;
  useEffect(() => {
    if (a.local && b.local && comparing.weightedBy !== imatrix) comparing.run(false);
  }, [imatrix]);
  if (!state) return <Pending outcome={loading} />;
  const cost = state.download ? ` (downloads ${sizeText(state.download)})` : "";
  const mayGoOn = !progress && !state.is_complete;
  return (
    <div class="values">
      <div class="halves">
        <div class="scrolling said" {...scrollable("Summary")}>
          {progress && <Waiting progress={progress} onCancel={() => comparing.cancel()} />}
          {state.sentences.map((sentence) => (
            <p key={sentence}>{sentence}</p>
          ))}
          {comparing.failure.value && <p class="failure">{comparing.failure.value}</p>}
          {mayGoOn && (
            <div class="jumps">
              {state.sample !== null && (
                <Button class="primary" onClick={() => comparing.run(true)}>
                  Compare a sample (downloads about {sizeText(state.sample)})
                </Button>
              )}
              <Button class={state.sample === null ? "primary" : ""} onClick={() => comparing.run(false)}>
                Compare every value{cost}
              </Button>
            </div>
          )}
        </div>
        <div class="scrolling">
          {state.stacks.map((title, stack) => (
            <ErrorPicture key={title} {...props} state={state} title={title} stack={stack} />
          ))}
        </div>
      </div>
      <Results {...props} state={state} />
    </div>
  );
}

const measuresFor = (state: ValueState) => MEASURES.filter(([name]) => name !== "weighted" || state.is_weighted);

/** The weighted error goes with its imatrix. */
const offered = <T extends string>(name: T, state: ValueState) =>
  name === "weighted" && !state.is_weighted ? "relative" : name;

function ErrorPicture({
  tab,
  comparing,
  visit,
  state,
  title,
  stack,
}: PaneProps & { state: ValueState; title: string; stack: number }) {
  const chosen = tab.keep<Measure>("compare.measure", "relative");
  const measure = offered(chosen.value, state);
  const { grid, error, pager, open } = useGrid(
    (tensor) => visit({ pane: "slice", tensor }),
    { model: state.own, stack },
    (page, options) => call("compare_grid", { which: comparing.which, stack, page, measure }, options),
    `${measure},${comparing.version.value}`,
  );
  const options = measuresFor(state).map(([name, label]): [Measure, string] => [
    name,
    name === "cosine" ? "1 − cosine" : label,
  ]);
  return (
    <section class="picture" aria-label={title}>
      <div class="heading">
        <h3 class="clip">{title}</h3>
        <span class="spacer" />
        {pager}
        <Select label="Colour by" options={options} value={measure} onChange={(name) => (chosen.value = name)} />
      </div>
      {error && <p class="failure">{error}</p>}
      {grid && <LayerGrid label={`Errors of ${title} by role`} grid={grid} onOpen={open} />}
    </section>
  );
}

function Results({ tab, comparing, visit, state }: PaneProps & { state: ValueState }) {
  const query = tab.keep("compare.query", "");
  const sorting = tab.keep<{ order: Measure | "name"; rising: boolean }>("compare.sorting", {
    order: "relative",
    rising: false,
  });
  const [order, rising] = [offered(sorting.value.order, state), sorting.value.rising];
  const measures = measuresFor(state);
  const sorter = (name: Measure | "name", label: string) => (
    <Button
      key={name}
      class="plain sorter"
      pressed={name === order}
      onClick={() => (sorting.value = { order: name, rising: name === order ? !rising : name === "name" })}
    >
      {label}
      {name === order && (rising === (name === "cosine") ? " ↓" : " ↑")}
    </Button>
  );
  const figures = (row: ResultRow) =>
    row.figures.length ? (
      measures.map((each) => (
        <span key={each[0]} class="end">
          {row.figures[MEASURES.indexOf(each)]}
        </span>
      ))
    ) : (
      <span class="muted outcome">{row.verdict}</span>
    );
  const open = ({ tensor, only_in: model }: ResultRow) => {
    const owner = tabs.value.find((each) => each.model.value?.id === model);
    if (!owner) return visit({ pane: "slice", tensor });
    go(owner, { view: "tensor", tensor });
    show(owner);
  };
  const args = { which: comparing.which, order, rising, query: query.value };
  return (
    <div class="results table" style={{ "--measures": measures.length }}>
      <div class="row headings muted">
        <span class="named">
          {sorter("name", "Tensor")}
          <Filter label="Filter pairs" text={query} />
        </span>
        <span>Types</span>
        {measures.map(([name, label]) => sorter(name, label))}
        <span>Max abs at</span>
        <span>Transform or cause</span>
      </div>
      <List<ResultRow>
        label="Pairs of tensors"
        role="listbox"
        load={(start, stop, options) => call("result_rows", { ...args, start, stop }, options)}
        inputs={[`${order} ${rising}`, args.query, comparing.version.value]}
        top={tab.keep("compare.top", 0)}
        empty="No pair of tensors."
        onClick={open}
        onOpen={open}
        look={(row) => ({
          content: (
            <>
              <span class="clip">{row.label}</span>
              <span class="clip muted">{row.types}</span>
              {figures(row)}
              <span class="clip muted">{row.at}</span>
              <span class={`clip remark ${row.is_fault ? "failure" : "muted"}`}>{row.remark}</span>
            </>
          ),
        })}
      />
    </div>
  );
}
