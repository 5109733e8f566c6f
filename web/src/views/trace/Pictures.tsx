/** Heatmaps with a row for each token. */

import { useSignalEffect } from "@preact/signals";
import { useMemo } from "preact/hooks";
import type { TokenPictures } from "../../engine/calls.gen";
import { Panels } from "../../heatmap/Heatmap";
import { HeatmapState, type PanelSpec } from "../../heatmap/state";
import { go } from "../../state/tabs";
import type { PaneProps } from "./pane";

const WRITE_ADDRESS_AFTER_MS = 200;

interface Props extends Pick<PaneProps, "tab" | "pass"> {
  pictures: TokenPictures;
  /** Its columns are tokens too. */
  isSquare?: boolean;
  look?: Omit<PanelSpec, "matrix">;
}

/** Its region has fields of its own in the address, so that the Tensor view's stays as it was. */
export function Pictures({ tab, pass, pictures: { matrices, first_token, remark }, isSquare, look }: Props) {
  const visit = useMemo(() => tab.visit.peek(), []);
  const heatmap = useMemo(() => {
    const { tokens, channels, pin, shade } = tab.place.peek();
    const specs = matrices.map((matrix, i) => ({ matrix, group: i === 2 ? "difference" : undefined, ...look }));
    const slice = { firstRow: 0, rows: matrices[0]?.rows ?? 1 };
    return new HeatmapState(specs, slice, { rows: tokens, cols: channels, at: pin, scale: shade });
  }, []);
  useSignalEffect(() => {
    const { rows: tokens, cols: channels, at: pin, scale: shade } = heatmap.here;
    const write = () => go(tab, { ...tab.place.value, tokens, channels, pin, shade }, "replace");
    const timer = setTimeout(() => tab.visit.value === visit && write(), WRITE_ADDRESS_AFTER_MS);
    return () => clearTimeout(timer);
  });
  const tokens = useMemo(() => new Map(pass.tokens.slice(first_token).entries()), []);
  return (
    <>
      {remark && <p class="muted remark">{remark}</p>}
      <Panels heatmap={heatmap} labels={{ tokens, columnTokens: isSquare ? tokens : undefined }} />
    </>
  );
}
