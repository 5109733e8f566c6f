import "./explore.css";
import type { ViewProps } from "../shell/views";
import { Metadata } from "./Metadata";
import { Tree } from "./Tree";

export function Explore(props: ViewProps) {
  return (
    <div class="explore">
      <Metadata {...props} />
      <Tree {...props} />
    </div>
  );
}
