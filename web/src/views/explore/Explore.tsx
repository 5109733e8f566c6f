import "./explore.css";
import { useMemo } from "preact/hooks";
import type { ViewProps } from "../../state/tab";
import { FileMapView } from "./FileMapView";
import { Linked } from "./linked";
import { Metadata } from "./Metadata";
import { Tree } from "./Tree";

export function Explore(props: ViewProps) {
  const linked = useMemo(() => new Linked(props.tab, props.model), []);
  return (
    <div class="explore">
      <Metadata {...props} />
      <Tree linked={linked} onShown={props.onShown} />
      <FileMapView linked={linked} />
    </div>
  );
}
