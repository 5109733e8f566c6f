import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { call, messageOf } from "../../engine/client";
import type { Place } from "../../state/place";
import { go } from "../../state/tabs";
import { Button, Choices, Select, Swatch } from "../../ui/controls";
import { useCall } from "../../ui/useCall";
import { ExportMenu } from "./ExportMenu";
import type { Display, Scope } from "./scope";

const DISPLAYS: [Display, string][] = [
  ["picture", "Picture"],
  ["numbers", "Numbers"],
  ["hex", "Hex"],
];

export function Title({ scope }: { scope: Scope }) {
  const { info, tab } = scope;
  const step = (label: string, sign: string, tensor: string | null, visit: (tensor: string) => void) => (
    <Button label={label} disabled={tensor === null} onClick={() => tensor !== null && visit(tensor)}>
      {sign}
    </Button>
  );
  const afresh = (tensor: string) => go(tab, { view: "tensor", tensor, as: scope.here.as });
  const keepingView = (tensor: string) => scope.go({ tensor });
  return (
    <div class="toolbar">
      {step("Previous tensor", "‹", info.in_order.previous, afresh)}
      {step("Next tensor", "›", info.in_order.next, afresh)}
      <h2 class="mono clip">{info.label}</h2>
      <span class="mono">
        <Swatch colour={info.colour}>{info.type}</Swatch>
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
      {!info.problem && <ExportMenu scope={scope} />}
    </div>
  );
}

export function Tools({ scope }: { scope: Scope }) {
  const { info, display } = scope;
  const outlines = scope.tab.keep("tensor.outlines", true);
  const fit = () =>
    display === "picture" ? scope.move((camera) => camera.zoomed(0)) : scope.go({ rows: undefined, cols: undefined });
  return (
    <div class="toolbar tools">
      <Choices
        label="Display"
        value={display}
        options={DISPLAYS}
        onChange={(as) => scope.go({ as: as === "picture" ? undefined : as })}
      />
      {info.leading.length > 0 && <SlicePicker scope={scope} />}
      <GoTo scope={scope} />
      {info.has_tokens && <TokenFinder scope={scope} />}
      <span class="spacer" />
      {display === "picture" && info.modes.length > 1 && (
        <Select
          label="Show"
          value={scope.mode}
          options={info.modes.map(({ name, label }) => [name, `Show ${label}`])}
          onChange={(mode) => scope.go({ mode: mode === "value" ? undefined : mode, range: undefined })}
        />
      )}
      {display === "picture" && info.block > 1 && (
        <Button pressed={outlines.value} onClick={() => (outlines.value = !outlines.value)}>
          Blocks
        </Button>
      )}
      <Button onClick={fit}>Fit</Button>
    </div>
  );
}

function SlicePicker({ scope }: { scope: Scope }) {
  const { index } = scope.slice;
  const otherRows: Place = { rows: undefined, at: undefined };
  const choose = (axis: number, value: number) =>
    Number.isFinite(value) && scope.go({ slice: index?.with(axis, value).join() });
  return (
    <span class="slices">
      <span class="muted">Slice</span>
      {index &&
        scope.info.leading.map((size, axis) => (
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
      <Button pressed={!index} onClick={() => scope.go({ ...otherRows, slice: index ? "all" : "0" })}>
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

function GoTo({ scope }: { scope: Scope }) {
  const text = useSignal("");
  const problem = useSignal("");
  const type = (typed: string) => {
    text.value = typed;
    problem.value = "";
  };
  const submit = async () => {
    try {
      scope.jumpTo(
        await call("locate", {
          ...scope.subject,
          index: text.value,
          rows: [scope.slice.firstRow, scope.slice.firstRow + scope.slice.rows],
        }),
      );
      type("");
    } catch (error) {
      problem.value = messageOf(error);
    }
  };
  return (
    <Ask label={scope.line ? "Go to index" : "Go to row, column"} text={text.value} onInput={type} onSubmit={submit}>
      {problem.value && (
        <p role="alert" class="failure">
          {problem.value}
        </p>
      )}
    </Ask>
  );
}

function TokenFinder({ scope }: { scope: Scope }) {
  const text = useSignal("");
  const query = text.value;
  const find = async (options = {}) => (query ? call("find_tokens", { ...scope.subject, query }, options) : []);
  const { value: found = [], progress, error } = useCall(find, [query]);
  const pick = (row?: number) => {
    if (row === undefined) return;
    text.value = "";
    scope.jumpTo({ row, col: 0 });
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
