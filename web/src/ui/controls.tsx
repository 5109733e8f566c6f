/** Small components that several views share. */

import { type Signal, useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { messageOf, type Progress } from "../engine/client";
import { type Action, notify } from "../state/notices";
import type { Outcome } from "./useCall";

/** CSS holds it back for 200 ms, so that quick work does not flicker. */
export function Waiting({ progress, onCancel }: { progress: Progress; onCancel?: () => void }) {
  return (
    <span class="waiting" role="status">
      <span class="clip">{progress.doing}</span>
      {progress.fraction === null ? (
        <progress key="unknown" aria-label={progress.doing} />
      ) : (
        <progress aria-label={progress.doing} value={progress.fraction} />
      )}
      {onCancel && <Button onClick={onCancel}>Cancel</Button>}
    </span>
  );
}

/** In place of a view whose first call has not given a value. */
export function Pending({ outcome, children }: { outcome: Outcome<unknown>; children?: ComponentChildren }) {
  const { progress, cancel, error, retry } = outcome;
  return (
    <div class="centred">
      {progress && <Waiting progress={progress} onCancel={cancel} />}
      {error && <p role="alert">{error}</p>}
      {retry && (
        <div class="toolbar">
          {children}
          <Button onClick={retry}>Try again</Button>
        </div>
      )}
    </div>
  );
}

interface ButtonProps {
  onClick: () => void;
  children: ComponentChildren;
  label?: string;
  pressed?: boolean;
  disabled?: boolean;
  class?: string;
}

export function Button({ label, pressed, children, ...rest }: ButtonProps) {
  return (
    <button type="button" aria-label={label} aria-pressed={pressed} data-tip={label} {...rest}>
      {children}
    </button>
  );
}

interface SelectProps<T> {
  label: string;
  value: T;
  options: [value: T, text: string][];
  onChange: (value: T) => void;
}

export function Select<T extends string>({ label, value, options, onChange }: SelectProps<T>) {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
      {options.map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** For a Select that does no more than set a signal. */
export const bound = <T,>(signal: Signal<T>) => ({
  value: signal.value,
  onChange: (value: T) => {
    signal.value = value;
  },
});

/** For a part that may overflow and holds no control, so that the keyboard can scroll it. */
export const scrollable = (label: string) => ({ role: "group" as const, "aria-label": label, tabIndex: 0 });

export function Filter({ label, hint, text }: { label: string; hint?: string; text: Signal<string> }) {
  return (
    <input
      type="search"
      class="filter"
      aria-label={label}
      placeholder={hint ?? label}
      spellcheck={false}
      value={text.value}
      onInput={(event) => {
        text.value = event.currentTarget.value;
      }}
    />
  );
}

export function Switch({ on, tip, children }: { on: Signal<boolean>; tip?: string; children: string }) {
  return (
    <label class="switch" data-tip={tip}>
      <input type="checkbox" checked={on.value} onChange={(event) => (on.value = event.currentTarget.checked)} />
      {children}
    </label>
  );
}

export function CopyButton({ text, children }: { text: () => Promise<string>; children: string }) {
  const copied = useSignal(false);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(await text());
      copied.value = true;
      setTimeout(() => (copied.value = false), 1500);
    } catch (error) {
      notify({ severity: "error", text: `Could not copy: ${messageOf(error)}` });
    }
  };
  return <Button onClick={copy}>{copied.value ? "Copied" : children}</Button>;
}

export function Swatch({ colour, marks, children }: { colour: string; marks?: string; children: ComponentChildren }) {
  return (
    <span class="swatched">
      <i style={{ backgroundColor: colour }} data-marks={marks || undefined} />
      {children}
    </span>
  );
}

export const SEVERITY_NAMES = { error: "Error", warning: "Warning", info: "Note" };

interface BannerProps {
  severity: "error" | "warning" | "info";
  children: ComponentChildren;
  actions?: Action[];
  onDismiss?: () => void;
}

export function Banner({ severity, children, actions, onDismiss }: BannerProps) {
  return (
    <div class={`banner ${severity}`} role={severity === "error" ? "alert" : "status"}>
      <b>{SEVERITY_NAMES[severity]}</b>
      <p>{children}</p>
      {actions?.map(({ label, run }) => (
        <Button key={label} onClick={run}>
          {label}
        </Button>
      ))}
      {onDismiss && (
        <Button class="plain" label="Dismiss" onClick={onDismiss}>
          ×
        </Button>
      )}
    </div>
  );
}

/** Beside a point of its positioned parent, on whichever side has room. */
export function Tooltip({ x, y, children }: { x: number; y: number; children: ComponentChildren }) {
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const tip = ref.current;
    const parent = tip?.offsetParent;
    if (!tip || !parent) return;
    const beside = (at: number, size: number, room: number) =>
      Math.max(at + 16 + size <= room ? at + 16 : at - 12 - size, 0);
    const left = beside(x, tip.offsetWidth, parent.clientWidth);
    tip.style.transform = `translate(${left}px, ${beside(y, tip.offsetHeight, parent.clientHeight)}px)`;
  });
  return (
    <div class="tooltip" role="tooltip" ref={ref}>
      {children}
    </div>
  );
}

/** A few choices side by side. */
export function Choices<T extends string>({ label, value, options, onChange }: SelectProps<T>) {
  return (
    <fieldset class="choices" aria-label={label}>
      {options.map(([option, text]) => (
        <Button key={option} pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </Button>
      ))}
    </fieldset>
  );
}

/** A button that opens a panel under itself, until something else is clicked or Escape is pressed. */
export function Menu({ label, children }: { label: string; children: ComponentChildren }) {
  const open = useSignal(false);
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!open.value) return;
    const stop = new AbortController();
    const closeIf = (wanted: boolean) => {
      if (wanted) open.value = false;
    };
    addEventListener("pointerdown", (event) => closeIf(!ref.current?.contains(event.target as Node)), stop);
    addEventListener("keydown", (event) => closeIf(event.key === "Escape"), stop);
    return () => stop.abort();
  }, [open.value]);
  return (
    <div class="menu" ref={ref}>
      <button type="button" aria-expanded={open.value} onClick={() => (open.value = !open.value)}>
        {label}
      </button>
      {open.value && <div class="popup">{children}</div>}
    </div>
  );
}
