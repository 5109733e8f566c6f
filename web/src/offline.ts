/**
 * The service worker. It keeps one release of the site for use without a network, and answers for nothing else.
 *
 * A release's files lie in a folder that is named after their content, so no page can get those of another.
 */

// The build puts these before the code.
declare const RELEASE: string;
declare const FILES: string[];

interface Waiting extends Event {
  waitUntil(work: Promise<unknown>): void;
}

interface Fetching extends Event {
  request: Request;
  respondWith(response: Promise<Response>): void;
}

const PATIENCE_MS = 4000;
const site = new URL(".", location.href).href;
const pages = [site, `${site}index.html`];
const cacheName = `ggufscope ${site} ${RELEASE}`;

async function keep(): Promise<void> {
  const page = await (await fetch(`${site}index.html`, { cache: "no-cache" })).text();
  if (!page.includes(`${RELEASE}/`)) throw new Error("The host has another release by now.");
  const cache = await caches.open(cacheName);
  await cache.addAll(FILES);
  await cache.put(site, new Response(page, { headers: { "content-type": "text/html; charset=utf-8" } }));
}

/** This runs only once no page of an earlier release is open. */
async function takeOver(): Promise<void> {
  const earlier = (await caches.keys()).filter((name) => name.startsWith(`ggufscope ${site} `) && name !== cacheName);
  await Promise.all(earlier.map((name) => caches.delete(name)));
  await (self as unknown as { clients: { claim(): Promise<void> } }).clients.claim();
}

/** The host's, so that a new release shows at once; the kept one if the host does not answer. */
async function page(request: Request): Promise<Response> {
  const [fresh, kept] = [fetch(request), await caches.match(site, { cacheName })];
  if (!kept) return fresh;
  const late = new Promise<Response>((resolve) => setTimeout(resolve, PATIENCE_MS, kept));
  return Promise.race([fresh.then((response) => (response.status >= 500 ? kept : response)), late]).catch(() => kept);
}

addEventListener("install", (event) => (event as Waiting).waitUntil(keep()));
addEventListener("activate", (event) => (event as Waiting).waitUntil(takeOver()));
addEventListener("fetch", (event) => {
  const fetching = event as Fetching;
  const { request } = fetching;
  if (request.mode === "navigate" && pages.includes(request.url.replace(/[?#].*/, ""))) {
    fetching.respondWith(page(request));
  } else if (request.method === "GET" && request.url.startsWith(`${site}${RELEASE}/`)) {
    fetching.respondWith(caches.match(request, { cacheName, ignoreVary: true }).then((kept) => kept ?? fetch(request)));
  }
});
