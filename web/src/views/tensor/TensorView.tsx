import "./tensor.css";
import { useEffect, useLayoutEffect, useMemo } from "preact/hooks";
import type { ModelInfo, TensorInfo } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { Button, Swatch, Waiting } from "../../ui/controls";
import { useCall } from "../../ui/useCall";
import type { ViewProps } from "../shell/views";
import { Legend } from "./Legend";
import { Plot } from "./Plot";
import { Scope } from "./scope";

export function TensorView({ tab, model, onShown }: ViewProps) {
  const tensor = tab.place.value.tensor ?? model.first_tensor ?? "";
  useLayoutEffect(() => {
    onShown();
    performance.mark("view-start");
  }, [tensor]);
  const {
    value: info,
    error,
    progress,
  } = useCall((options) => call("tensor_info", { model: model.id, tensor }, options), [tensor]);
  if (error) {
    return (
      <p class="centred" role="alert">
        {error}
      </p>
    );
  }
  if (info?.name !== tensor) return <div class="centred">{progress && <Waiting progress={progress} />}</div>;
  return <Microscope key={tensor} tab={tab} model={model} info={info} />;
}

function Microscope({ tab, model, info }: { tab: Tab; model: ModelInfo; info: TensorInfo }) {
  const scope = useMemo(() => new Scope(tab, model, info), []);
  useEffect(() => (info.obstacle ? undefined : scope.start()), []);
  return (
    <div class="tensor">
      <div class="toolbar">
        <h2 class="mono clip">{info.label}</h2>
        <span class="mono">
          <Swatch colour={info.colour}>{info.type}</Swatch>
        </span>
        <span class="muted clip">{info.description}</span>
        <span class="spacer" />
        <Button onClick={() => scope.move((camera) => camera.zoomed(0))}>Fit</Button>
      </div>
      {info.obstacle ? (
        <p class="centred">{info.obstacle}</p>
      ) : (
        <>
          <Plot scope={scope} />
          <Legend scope={scope} />
        </>
      )}
    </div>
  );
}
