/** The models of this machine's stores, which `ggufscope serve` offers when it is given none. */

export interface StoredModel {
  title: string;
  store: string;
  bytes: number;
  problem: string | null;
  link: string;
}

export interface Stored {
  models: StoredModel[];
  not_listed: string[];
}

/** Only that server sets it, so no other host is asked. */
export const storedAddress = document.querySelector<HTMLMetaElement>("meta[name=stored]")?.content;

async function ask(query: string, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(`${storedAddress}${query}`, { signal }).catch(() => null);
  if (!response) throw new Error("ggufscope serve does not answer. Start it again.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const listStored = async (signal?: AbortSignal): Promise<Stored> => (await ask("", signal)).json();

/** For an Ollama name, the link under which the server has that model. */
export async function servedLink(link: string): Promise<string> {
  return storedAddress && /^ollama:/i.test(link) ? (await ask(`?name=${encodeURIComponent(link)}`)).text() : link;
}
