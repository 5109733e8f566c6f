import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { call, messageOf } from "../../engine/client";
import { hasBlocks } from "../../heatmap/marks";
import type { Place } from "../../state/place";
import { go } from "../../state/tabs";
import { Button, Choices, Select, Swatch } from "../../ui/controls";
import { useCall } from "../../ui/useCall";
import { ExportMenu } from "./ExportMenu";
import { MemberPicker } from "./Members";
import type { Display, TensorState } from "./state";

const DISPLAYS: [Display, string][] = [
  ["picture", "Picture"],
  ["numbers", "Numbers"],
  ["hex", "Hex"],
];

export function Title({ view }: { view: TensorState }) {
  const { info, tab } = view;
  const step = (label: string, sign: string, tensor: string | null, visit: (tensor: string) => void) => (
    <Button label={label} disabled={tensor === null} onClick={() => tensor !== null && visit(tensor)}>
      {sign}
    </Button>
  );
  const afresh = (tensor: string) => go(tab, { view: "tensor", tensor, as: view.here.as });
  const keepingView = (tensor: string) => view.go({ tensor });
  return (
    <div class="toolbar">
      {step("Previous tensor", "‹", info.in_order.previous, afresh)}
      {step("Next tensor", "›", info.in_order.next, afresh)}
      <h2 class="mono clip">{info.matrix.title}</h2>
      <span class="mono">
        <Swatch colour={info.matrix.colour}>{info.matrix.type}</Swatch>
      </span>
      <span class="muted clip description">{info.description}</span>
      <span class="spacer" />
      {(info.in_layers.previous ?? info.in_layers.next) !== null && (
        <>
          <span class="muted">Layer</span>
          {step("Same view in the previous layer", "−", info.in_layers.previous, keepingView)}
          {step("Same view in the next layer", "+", info.in_layers.next, keepingView)}
        </>
      )}
      {info.matrix.problem && <MemberPicker view={view} />}
      {!info.matrix.problem && <ExportMenu view={view} />}
    </div>
  );
}

export function Tools({ view }: { view: TensorState }) {
  const { info, display } = view;
  const outlines = view.tab.keep("tensor.outlines", true);
  const fit = () =>
    display === "picture" ? view.move((camera) => camera.zoomed(0)) : view.go({ rows: undefined, cols: undefined });
  return (
    <div class="toolbar tools">
      <Choices
        label="Display"
        value={display}
        options={DISPLAYS}
        onChange={(as) => view.go({ as: as === "picture" ? undefined : as })}
      />
      {info.leading.length > 0 && <SlicePicker view={view} />}
      <GoTo view={view} />
      {info.has_tokens && <TokenFinder view={view} />}
      <span class="spacer" />
      <MemberPicker view={view} />
      {display === "picture" && info.modes.length > 1 && (
        <Select
          label="Show"
          value={view.info.mode}
          options={info.modes.map(({ name, label }) => [name, `Show ${label}`])}
          onChange={(mode) => view.go({ mode: mode === "value" ? undefined : mode, range: undefined })}
        />
      )}
      {display === "picture" && hasBlocks(info.matrix) && (
        <Button pressed={outlines.value} onClick={() => (outlines.value = !outlines.value)}>
          Blocks
        </Button>
      )}
      <Button onClick={fit}>Fit</Button>
    </div>
  );
}

function SlicePicker({ view }: { view: TensorState }) {
  const { index } = view.slice;
  const otherRows: Place = { rows: undefined, at: undefined };
  const choose = (axis: number, value: number) =>
    Number.isFinite(value) && view.go({ slice: index?.with(axis, value).join() });
  return (
    <span class="slices">
      <span class="muted">Slice</span>
      {index &&
        view.info.leading.map((size, axis) => (
          <label key={axis}>
            <input
              type="number"
              aria-label={`Index on axis ${axis}`}
              min={0}
              max={size - 1}
              value={index[axis]}
              onChange={(event) => choose(axis, event.currentTarget.valueAsNumber)}
            />
            <span class="muted"> of {size}</span>
          </label>
        ))}
      <Button pressed={!index} onClick={() => view.go({ ...otherRows, slice: index ? "all" : "0" })}>
        All
      </Button>
    </span>
  );
}

interface AskProps {
  label: string;
  text: string;
  onInput: (text: string) => void;
  onSubmit: () => void;
  children?: ComponentChildren;
}

/** A small box, with its answers under it while it has the focus. */
function Ask({ label, text, onInput, onSubmit, children }: AskProps) {
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit();
  };
  return (
    <form class="menu ask" onSubmit={submit}>
      <input
        type="text"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        autocomplete="off"
        value={text}
        onInput={(event) => onInput(event.currentTarget.value)}
      />
      {children && <div class="popup">{children}</div>}
    </form>
  );
}

function GoTo({ view }: { view: TensorState }) {
  const text = useSignal("");
  const problem = useSignal("");
  const type = (typed: string) => {
    text.value = typed;
    problem.value = "";
  };
  const submit = async () => {
    try {
      view.jumpTo(
        await call("locate", {
          subject: view.subject,
          index: text.value,
          rows: [view.slice.firstRow, view.slice.firstRow + view.slice.rows],
        }),
      );
      type("");
    } catch (error) {
      problem.value = messageOf(error);
    }
  };
  return (
    <Ask label={view.line ? "Go to index" : "Go to row, column"} text={text.value} onInput={type} onSubmit={submit}>
      {problem.value && (
        <p role="alert" class="failure">
          {problem.value}
        </p>
      )}
    </Ask>
  );
}

function TokenFinder({ view }: { view: TensorState }) {
  const text = useSignal("");
  const query = text.value;
  const find = async (options = {}) => (query ? call("find_tokens", { subject: view.subject, query }, options) : []);
  const { value: found = [], progress, error } = useCall(find, [query]);
  const pick = (row?: number) => {
    if (row === undefined) return;
    text.value = "";
    view.jumpTo({ row, col: 0 });
  };
  const pickBest = () =>
    find().then(
      ([best]) => pick(best?.row),
      () => {},
    );
  return (
    <Ask label="Find a token" text={query} onInput={(typed) => (text.value = typed)} onSubmit={pickBest}>
      {query && (
        <>
          {found.map(({ row, label }) => (
            <Button key={row} class="plain mono" onClick={() => pick(row)}>
              {label} <span class="muted">id {row}</span>
            </Button>
          ))}
          {!found.length && <p class="muted">{progress ? "Searching…" : (error ?? "No token has that text or id.")}</p>}
        </>
      )}
    </Ask>
  );
}
