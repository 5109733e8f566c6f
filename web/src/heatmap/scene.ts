/** What the parts of an overlay draw from. */

import type { Heads, Picture, Statistics } from "../engine/calls.gen";
import type { Theme } from "../ui/theme";
import type { Camera, Cell } from "./camera";
import type { Scale } from "./scale";

/** What a view may add to a plot. */
export interface Annotations {
  hideBlocks?: boolean;
  heads?: Heads[];
  tokens?: Map<number, string>; // by row
  columnTokens?: Map<number, string>;
  statistics?: Statistics | null;
}

export interface Margins {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

export interface Scene extends Annotations {
  camera: Camera;
  margins: Margins;
  theme: Theme;
  pictures: Picture[];
  exact: boolean;
  scale: Scale;
  outliersFrom: number;
  hovered: Cell | null;
  pin: Cell | null;
}
