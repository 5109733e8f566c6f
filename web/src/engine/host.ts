/** What Python cannot do for itself in a worker. Its other side is pyapp/ggufscope/browser/host.py. */

const SILENCE_SECONDS = 30;
// An asynchronous read takes several turns of the event loop, and during a scan each of those waits for Python.
const SMALL_READ = 4096;

declare const FileReaderSync: new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer };

/** A file that has changed or gone cannot be read; Python sees that as a short read. */
export async function read(file: File, offset: number, length: number): Promise<ArrayBuffer> {
  try {
    const part = file.slice(offset, offset + length);
    return length <= SMALL_READ ? new FileReaderSync().readAsArrayBuffer(part) : await part.arrayBuffer();
  } catch {
    return new ArrayBuffer(0);
  }
}

let restingUntil = 0;

/** Long work stops at its next turn until this much time has passed. Short calls are still answered. */
export function rest(milliseconds: number): void {
  restingUntil = performance.now() + milliseconds;
}

/** Pyodide's own loop runs on a message channel, which can keep the page's calls waiting for 300 ms. A timer cannot. */
export async function turn(): Promise<void> {
  do await new Promise((resolve) => setTimeout(resolve, restingUntil - performance.now()));
  while (performance.now() < restingUntil);
}

type Answer =
  | { failure: string; blocked: boolean }
  | { failure: ""; status: number; url: string; headers: string; body: Uint8Array; whole: boolean };

const PRIVATE = { cache: "no-store", referrerPolicy: "no-referrer" } as const;

export async function fetchLimited(method: string, url: string, headers: string, most: number): Promise<Answer> {
  const abort = new AbortController();
  let timer = 0;
  const heard = () => {
    clearTimeout(timer);
    timer = setTimeout(() => abort.abort(), SILENCE_SECONDS * 1000);
  };
  let response: Response | undefined;
  try {
    heard();
    response = await fetch(url, { ...PRIVATE, method, headers: JSON.parse(headers), signal: abort.signal });
    const body = await readAtMost(response, most, heard);
    return {
      failure: "",
      status: response.status,
      url: response.url,
      headers: JSON.stringify(Object.fromEntries(response.headers)),
      body: body ?? new Uint8Array(),
      whole: body !== null,
    };
  } catch {
    if (abort.signal.aborted) return { failure: `it was silent for ${SILENCE_SECONDS} seconds`, blocked: false };
    if (response) return { failure: "the connection was dropped", blocked: false };
    if (self.origin.startsWith("https:") && url.startsWith("http:")) {
      return { failure: "a page on https may not read from plain http", blocked: false };
    }
    return { failure: "it is unreachable, or the connection was dropped", blocked: await answers(url, abort.signal) };
  } finally {
    clearTimeout(timer);
    abort.abort(); // stops any body that is still arriving
  }
}

async function readAtMost(response: Response, most: number, heard: () => void): Promise<Uint8Array | null> {
  if (!response.body || Number(response.headers.get("content-length")) > most) return null;
  const reader = response.body.getReader();
  const pieces: Uint8Array[] = [];
  let length = 0;
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    heard();
    pieces.push(next.value);
    length += next.value.length;
    if (length > most) return null;
  }
  const body = new Uint8Array(length);
  let at = 0;
  for (const piece of pieces) {
    body.set(piece, at);
    at += piece.length;
  }
  return body;
}

/**
 * A browser reports a CORS refusal and a dead server alike. A request that asks for no access tells them apart:
 * if that is answered while the same one with CORS is not, CORS is what is lacking.
 */
async function answers(url: string, signal: AbortSignal): Promise<boolean> {
  const succeeds = (mode: RequestMode) =>
    fetch(url, { ...PRIVATE, method: "HEAD", credentials: "omit", mode, signal }).then(
      () => true,
      () => false,
    );
  return !(await succeeds("cors")) && (await succeeds("no-cors"));
}
