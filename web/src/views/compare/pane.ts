import type { ModelInfo } from "../../engine/calls.gen";
import type { Comparing } from "../../state/comparing";
import type { Place } from "../../state/place";
import type { Tab } from "../../state/tab";
import type { HeaderOutcomes } from "./Verdict";

export interface PaneProps {
  tab: Tab;
  a: ModelInfo;
  b: ModelInfo;
  comparing: Comparing;
  headers: HeaderOutcomes;
  /** Another place in this comparison. */
  visit: (place: Place) => void;
}
