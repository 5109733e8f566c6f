import type { TraceState } from "../../engine/calls.gen";
import type { Place } from "../../state/place";
import type { Tab } from "../../state/tab";
import type { Pass } from "../../state/tracing";

export interface PaneProps {
  tab: Tab;
  pass: Pass;
  state: TraceState;
  isRunning: boolean;
  /** Another picture of this trace, seen whole. */
  visit: (place: Place) => void;
}

/** These say how one picture is shown. */
export const WHOLE: Place = { tokens: undefined, channels: undefined, pin: undefined };
