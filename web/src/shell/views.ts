/** The views of an open model. */

import type { ComponentType } from "preact";
import type { ModelInfo } from "../engine/calls.gen";
import type { Tab, ViewProps } from "../state/tab";
import { AdapterView } from "../views/adapter/AdapterView";
import { Checks } from "../views/checks/Checks";
import { CompareView } from "../views/compare/CompareView";
import { ControlVectorView } from "../views/control_vector/ControlVectorView";
import { Explore } from "../views/explore/Explore";
import { GraphView } from "../views/graph/GraphView";
import { ImatrixView } from "../views/imatrix/ImatrixView";
import { Overview } from "../views/overview/Overview";
import { RunView } from "../views/run/RunView";
import { TensorView } from "../views/tensor/TensorView";
import { TokenizerView } from "../views/tokenizer/TokenizerView";
import { TraceView } from "../views/trace/TraceView";

interface View {
  name: string; // in the URL hash
  label: string;
  component: ComponentType<ViewProps>;
  suits: (model: ModelInfo) => boolean;
  /** It takes the edited model in its stride. The others start afresh. */
  followsEdits?: boolean;
}

const OVERVIEW: View = { name: "overview", label: "Overview", component: Overview, suits: () => true };
const VIEWS: View[] = [
  OVERVIEW,
  { name: "importance", label: "Imatrix", component: ImatrixView, suits: ({ kind }) => kind === "imatrix" },
  {
    name: "directions",
    label: "Control vector",
    component: ControlVectorView,
    suits: ({ kind }) => kind === "control vector",
  },
  { name: "adapter", label: "Adapter", component: AdapterView, suits: ({ kind }) => kind === "adapter" },
  { name: "explore", label: "Explore", component: Explore, suits: () => true },
  { name: "tensor", label: "Tensor", component: TensorView, suits: (model) => model.tensor_count > 0 },
  {
    name: "tokenizer",
    label: "Tokenizer",
    component: TokenizerView,
    suits: (model) => model.may_tokenize,
    followsEdits: true,
  },
  { name: "graph", label: "Graph", component: GraphView, suits: (model) => model.has_graph },
  { name: "compare", label: "Compare", component: CompareView, suits: () => true },
  { name: "checks", label: "Checks", component: Checks, suits: () => true },
  { name: "trace", label: "Trace", component: TraceView, suits: (model) => model.may_trace },
  { name: "run", label: "Run", component: RunView, suits: (model) => model.may_run },
];

export const viewsFor = (model: ModelInfo) => VIEWS.filter((view) => view.suits(model));

export const viewOf = (tab: Tab, model: ModelInfo) =>
  viewsFor(model).find((view) => view.name === tab.place.value.view) ?? OVERVIEW;
