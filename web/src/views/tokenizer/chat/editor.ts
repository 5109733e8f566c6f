/** CodeMirror, set up for Jinja. It is fetched when the first template is shown. */

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { jinja } from "@codemirror/lang-jinja";
import {
  bracketMatching,
  HighlightStyle,
  LanguageSupport,
  StreamLanguage,
  syntaxHighlighting,
} from "@codemirror/language";
import { Compartment, EditorState } from "@codemirror/state";
import { Decoration, EditorView, highlightSpecialChars, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";

export interface Editor {
  show(source: string): void;
  markFaulty(line: number | null): void;
  goToLine(line: number): void;
  destroy(): void;
}

/** What lies outside the tags is written as it stands, and is no HTML. */
const literal = StreamLanguage.define({
  token(stream) {
    stream.skipToEnd();
    return "string";
  },
});

const colours = HighlightStyle.define([
  { tag: [tags.comment, tags.brace], color: "var(--muted)" },
  { tag: [tags.keyword, tags.logicOperator], color: "var(--keyword)" },
  { tag: tags.literal, color: "var(--literal)" },
]);

const look = EditorView.theme({
  "&": { height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "inherit" },
  ".cm-content": { caretColor: "var(--text)" },
  ".cm-gutters": { border: "0", background: "none", color: "var(--muted)", minWidth: "36px" },
  ".cm-lineNumbers": { flex: "1" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".faulty": { background: "color-mix(in srgb, var(--error) 12%, transparent)" },
});

const startOf = ({ doc }: EditorState, line: number) => doc.line(Math.min(Math.max(line, 1), doc.lines)).from;

export function createEditor(host: HTMLElement, source: string, onInput: (source: string) => void): Editor {
  const fault = new Compartment();
  let shown = source;
  const extensions = [
    EditorState.lineSeparator.of("\n"), // so that a template's carriage returns stay
    EditorView.clipboardInputFilter.of((text) => text.replace(/\r\n?/g, "\n")),
    EditorView.domEventHandlers({ drop: (event) => !!event.dataTransfer?.files.length }), // the page takes files
    EditorView.contentAttributes.of({ "aria-label": "Template source", tabindex: "0" }),
    EditorView.lineWrapping,
    EditorView.updateListener.of(({ docChanged, state }) => {
      if (!docChanged || state.doc.toString() === shown) return;
      shown = state.doc.toString();
      onInput(shown);
    }),
    keymap.of([...defaultKeymap, ...historyKeymap]),
    history(),
    lineNumbers(),
    highlightSpecialChars(),
    bracketMatching(),
    placeholder("Paste a Jinja chat template"),
    jinja({ base: new LanguageSupport(literal) }).language,
    syntaxHighlighting(colours),
    fault.of([]),
    look,
  ];
  // In a shadow root CodeMirror constructs its style sheet. In the document it would need an inline one.
  const root = host.attachShadow({ mode: "open" });
  const view = new EditorView({ doc: source, extensions, root, parent: root });
  return {
    show(next) {
      if (next === shown) return;
      shown = next;
      view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: next } }); // which Ctrl-Z takes back
    },
    markFaulty(line) {
      const at = line === null ? [] : [startOf(view.state, line)];
      const marks = (state: EditorState) =>
        Decoration.set(line === null ? [] : Decoration.line({ class: "faulty" }).range(startOf(state, line)));
      // While someone types in it, the caret decides what is in view.
      const scroll = view.hasFocus ? [] : at.map((start) => EditorView.scrollIntoView(start));
      view.dispatch({ effects: [fault.reconfigure(EditorView.decorations.compute(["doc"], marks)), ...scroll] });
    },
    goToLine(line) {
      view.dispatch({ selection: { anchor: startOf(view.state, line) }, scrollIntoView: true });
      view.focus();
    },
    destroy: () => view.destroy(),
  };
}
