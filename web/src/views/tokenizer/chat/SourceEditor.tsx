import type { Signal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Pending } from "../../../ui/controls";
import { useCall } from "../../../ui/useCall";
import type { Editor } from "./editor";

interface Props {
  source: string;
  faultyLine: number | null;
  editor: Signal<Editor | null>;
  onInput: (source: string) => void;
}

export function SourceEditor({ source, faultyLine, editor, onInput }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const tell = useRef(onInput);
  tell.current = onInput;
  const loading = useCall(() => import("./editor"), []);
  const loaded = loading.value;
  useLayoutEffect(() => {
    if (!loaded || !host.current) return;
    const made = loaded.createEditor(host.current, source, (text) => tell.current(text));
    editor.value = made;
    return () => made.destroy();
  }, [loaded]);
  useLayoutEffect(() => editor.value?.show(source), [source]);
  useLayoutEffect(() => editor.value?.markFaulty(faultyLine), [faultyLine, loaded]);
  return loaded ? <div ref={host} class="source mono" /> : <Pending outcome={loading} />;
}
