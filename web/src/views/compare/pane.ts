import type { ModelInfo } from "../../engine/calls.gen";
import type { Comparing } from "../../state/comparing";
import type { Place } from "../../state/place";
import type { Tab } from "../../state/tab";
import { titleOf } from "../../state/tabs";
import type { HeaderOutcomes } from "./Verdict";

/** What `with` says in the URL hash. */
export const addressOf = (tab: Tab) => tab.link ?? titleOf(tab);

export interface PaneProps {
  tab: Tab;
  a: ModelInfo;
  b: ModelInfo;
  comparing: Comparing;
  headers: HeaderOutcomes;
  /** Another place in this comparison. */
  visit: (place: Place) => void;
}
