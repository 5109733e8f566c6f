/** The verdict of the checks, the worst findings, and the way to a scan. */

import { FindingList } from "../../panels/FindingList";
import { ScanButtons } from "../../panels/ScanButtons";
import { checkingOf } from "../../state/checks";
import { scanningOf } from "../../state/scan";
import type { ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { Button, Waiting } from "../../ui/controls";
import { plural } from "../../ui/format";

const MOST_FAULTS = 3;

export function ChecksSection({ tab, model }: Omit<ViewProps, "onShown">) {
  const [checking, scanning] = [checkingOf(model), scanningOf(model)];
  const progress = scanning.progress.value;
  const failure = scanning.failure.value ?? checking.failure.value;
  // Those of the container are above every view already.
  const faults = checking.findings.value.filter(
    ({ severity, message }) => severity !== "info" && !model.findings.some((known) => known.message === message),
  );
  const more = faults.length - MOST_FAULTS;
  return (
    <>
      <section class="verdict" aria-label="Checks">
        <p>
          {checking.headline} {failure && <span class="failure">{failure}</span>}
        </p>
        {progress ? (
          <Waiting progress={progress} onCancel={() => scanning.cancel()} />
        ) : (
          checking.checked.value?.has_unread_weights && <ScanButtons model={model} />
        )}
        <Button onClick={() => go(tab, { view: "checks" })}>
          {more > 0 ? `See ${plural(more, "more finding")}` : "See what was examined"}
        </Button>
      </section>
      <FindingList tab={tab} model={model} findings={faults.slice(0, MOST_FAULTS)} />
    </>
  );
}
