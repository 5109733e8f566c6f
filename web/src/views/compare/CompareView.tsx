import "./compare.css";
import { useLayoutEffect } from "preact/hooks";
import type { ModelInfo } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { chosenImatrix, comparingOf, imatrixInUse, openImatrices } from "../../state/comparing";
import type { Place } from "../../state/place";
import type { Tab, ViewProps } from "../../state/tab";
import { addressOf, go, nameOf, openModels, tabNamed, tabs, titleOf } from "../../state/tabs";
import { Banner, Choices, Pending, Select } from "../../ui/controls";
import { ReportButtons } from "../../ui/ReportButtons";
import { useCall } from "../../ui/useCall";
import { Headers, ModelTable } from "./Headers";
import { PairingMenu } from "./PairingMenu";
import type { PaneProps } from "./pane";
import { SideBySide } from "./SideBySide";
import { Values } from "./Values";
import { useHeaders, Verdict } from "./Verdict";
import { Verification } from "./Verification";

const PANES: [string, string][] = [
  ["verify", "Verify"],
  ["headers", "Headers"],
  ["values", "Values"],
  ["slice", "Side by side"],
];

/** Unless one is named, the first that is of the same kind. */
function partnerOf(tab: Tab, others: Tab[]): Tab | undefined {
  const kind = tab.model.value?.kind;
  return (
    tabNamed(tab.place.value.with, others) ??
    others.find((other) => other.model.value?.kind === kind) ??
    others.find((other) => ["model", "tensors"].includes(other.model.value?.kind ?? ""))
  );
}

export function CompareView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const others = tabs.value.filter((other) => other !== tab && other.model.value);
  const partner = partnerOf(tab, others);
  const b = partner?.model.value;
  if (!partner || !b) {
    return (
      <div class="compare alone">
        <ModelTable tab={tab} a={model} />
      </div>
    );
  }
  return <Partners key={`${model.id},${b.id}`} {...{ tab, model, partner, b, others }} />;
}

interface PartnersProps {
  tab: Tab;
  model: ModelInfo;
  partner: Tab;
  b: ModelInfo;
  others: Tab[];
}

function Partners({ tab, model, partner, b, others }: PartnersProps) {
  const models = openModels().map(({ id }) => id);
  const found = useCall((options) => call("origin_of", { a: model.id, b: b.id, models }, options), [`${models}`]);
  const origin = found.value;
  const rules = tab.keep<string[]>(`compare.rules.${partner.key}`, []);
  const comparing = comparingOf(model, b, rules.value);
  const { pane: named, tensor, with: asked } = tab.place.value;
  const isOpening = !!tabNamed(asked, tabs.value)?.progress.value;
  const panes = PANES.filter(([name]) => name !== "verify" || origin || (named === name && origin === undefined));
  const pane = panes.find(([name]) => name === named)?.[0] ?? "headers";
  const visit = (place: Place) => go(tab, { view: "compare", with: addressOf(partner), pane, tensor, ...place });
  return (
    <div class="compare">
      <div class="toolbar">
        <Choices label="Part of the comparison" value={pane} options={panes} onChange={(to) => visit({ pane: to })} />
        <span class="clip">
          <b>A</b> {titleOf(tab)}
        </span>
        <b>B</b>
        <Select
          label="Model B"
          value={addressOf(partner)}
          options={others.map((other) => [addressOf(other), titleOf(other)])}
          onChange={(address) => visit({ ...tab.place.value, with: address })}
        />
        {pane !== "headers" && model.kind !== "imatrix" && <ImatrixChoice />}
        <span class="spacer" />
        {pane !== "verify" && (
          <>
            <PairingMenu a={model} b={b} rules={rules} />
            <ReportButtons
              menu="Export"
              name={`${model.name}-against-${b.name}`}
              write={(form) => call("compare_report", { which: comparing.which, form })}
            />
          </>
        )}
      </div>
      {asked && !tabNamed(asked, [tab, ...others]) && (
        <Banner severity="info">
          {asked} is not open{isOpening ? " yet" : ""}, so B is {titleOf(partner)}.
        </Banner>
      )}
      {origin && <Verification tab={tab} origin={origin} isOpen={pane === "verify"} visit={visit} />}
      {pane === "verify" ? (
        !origin && <Pending outcome={found} />
      ) : (
        <Judged key={`${rules.value}`} pane={pane} tab={tab} a={model} b={b} comparing={comparing} visit={visit} />
      )}
    </div>
  );
}

function Judged({ pane, ...props }: Omit<PaneProps, "headers"> & { pane: string }) {
  const headers = useHeaders(props.comparing);
  const Pane = pane === "values" ? Values : pane === "slice" ? SideBySide : Headers;
  return (
    <>
      <Verdict headers={headers} />
      <Pane {...props} headers={headers} />
    </>
  );
}

function ImatrixChoice() {
  const options = openImatrices().map((each): [string, string] => [`${each.id}`, `Weighted by ${nameOf(each)}`]);
  if (!options.length) return null;
  return (
    <Select
      label="Imatrix"
      value={`${imatrixInUse()?.id ?? "none"}`}
      options={[...options, ["none", "Not weighted"]]}
      onChange={(id) => (chosenImatrix.value = id)}
    />
  );
}
