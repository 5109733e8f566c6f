import type { ComponentChildren } from "preact";
import type { ModelInfo } from "../../engine/calls.gen";
import { UNASKED_BYTES } from "../../heatmap/loader";
import type { Tab } from "../../state/tab";
import { Button } from "../../ui/controls";
import { sizeText } from "../../ui/format";

/** For a view that reads the whole file: a large remote one waits for a click that shows the cost. */
export function Costly({ tab, model, children }: { tab: Tab; model: ModelInfo; children: ComponentChildren }) {
  const approved = tab.keep("whole file", model.local || model.bytes <= UNASKED_BYTES);
  if (approved.value) return <>{children}</>;
  return (
    <div class="centred">
      <Button class="primary" onClick={() => (approved.value = true)}>
        Read the whole file (downloads {sizeText(model.bytes)})
      </Button>
    </div>
  );
}
