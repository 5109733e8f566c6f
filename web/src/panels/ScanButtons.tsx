/** Starting a scan, with what it would download. */

import type { ModelInfo } from "../engine/calls.gen";
import { call } from "../engine/client";
import { scanningOf } from "../state/scan";
import { Button } from "../ui/controls";
import { sizeText } from "../ui/format";
import { useCall } from "../ui/useCall";

export const useScanCosts = (model: ModelInfo) =>
  useCall((options) => call("scan_costs", { model: model.id }, options), [model.id]).value;

export const costText = (model: ModelInfo, bytes: number) => (model.local ? "" : ` (downloads ${sizeText(bytes)})`);

export function ScanButtons({ model }: { model: ModelInfo }) {
  const [scanning, costs] = [scanningOf(model), useScanCosts(model)];
  if (!costs) return null;
  const busy = scanning.progress.value !== null;
  return (
    <>
      {costs.sample !== null && (
        <Button class="primary" disabled={busy} onClick={() => scanning.run("sample")}>
          Scan a sample (downloads up to {sizeText(costs.sample)})
        </Button>
      )}
      <Button class={costs.sample === null ? "primary" : ""} disabled={busy} onClick={() => scanning.run("deep")}>
        Scan the weights{costText(model, costs.weights)}
      </Button>
    </>
  );
}
