import type { ModelInfo, TokenizerInfo } from "../../engine/calls.gen";
import type { Tab } from "../../state/tab";

export interface PaneProps {
  tab: Tab;
  model: ModelInfo;
  info: TokenizerInfo;
}
