import type { Tab } from "./tab";
import { go, show } from "./tabs";

/** The token that the list was last moved to. Coming back to the list does not move it there again. */
export const revealedToken = (tab: Tab) => tab.keep<number | null>("vocabulary.revealed", null);

/** Open the vocabulary at a token, whatever was being searched for. */
export function showToken(tab: Tab, token: number): void {
  revealedToken(tab).value = null;
  show(tab);
  go(tab, { ...tab.place.value, view: "tokenizer", pane: "vocabulary", token: `${token}` });
}
