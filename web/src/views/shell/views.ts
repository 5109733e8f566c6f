/** The views of an open model. */

import type { ComponentType } from "preact";
import type { ModelInfo } from "../../engine/calls.gen";
import type { Tab } from "../../state/tab";
import { AdapterView } from "../adapter/AdapterView";
import { Checks } from "../checks/Checks";
import { CompareView } from "../compare/CompareView";
import { ControlVectorView } from "../control_vector/ControlVectorView";
import { Explore } from "../explore/Explore";
import { GraphView } from "../graph/GraphView";
import { ImatrixView } from "../imatrix/ImatrixView";
import { Overview } from "../overview/Overview";
import { RunView } from "../run/RunView";
import { TensorView } from "../tensor/TensorView";
import { TokenizerView } from "../tokenizer/TokenizerView";

export interface ViewProps {
  tab: Tab;
  model: ModelInfo;
  /** To be called once the view shows something of the model. */
  onShown: () => void;
}

interface View {
  name: string; // in the URL hash
  label: string;
  component: ComponentType<ViewProps>;
  suits: (model: ModelInfo) => boolean;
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
  { name: "tokenizer", label: "Tokenizer", component: TokenizerView, suits: (model) => model.may_tokenize },
  { name: "graph", label: "Graph", component: GraphView, suits: (model) => model.has_graph },
  { name: "compare", label: "Compare", component: CompareView, suits: () => true },
  { name: "checks", label: "Checks", component: Checks, suits: () => true },
  { name: "run", label: "Run", component: RunView, suits: (model) => model.may_run },
];

export const viewsFor = (model: ModelInfo) => VIEWS.filter((view) => view.suits(model));

export const viewOf = (tab: Tab, model: ModelInfo) =>
  viewsFor(model).find((view) => view.name === tab.place.value.view) ?? OVERVIEW;
