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

interface Fetching extends Waiting {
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

/** This runs only once every page of the site has been closed. */
async function takeOver(): Promise<void> {
  const earlier = (await caches.keys()).filter((name) => name.startsWith(`ggufscope ${site} `) && name !== cacheName);
  await Promise.all(earlier.map((name) => caches.delete(name)));
  await (self as unknown as { clients: { claim(): Promise<void> } }).clients.claim();
}

/** The host's, so that a new release shows at once; the kept one if the host does not answer. */
async function page(event: Fetching): Promise<Response> {
  const [fresh, kept] = [fetch(event.request), await caches.match(site, { cacheName })];
  if (!kept) {
    event.waitUntil(keep().catch(() => {})); // another site of this origin may have cleared the caches
    return fresh;
  }
  const late = new Promise<Response>((resolve) => setTimeout(resolve, PATIENCE_MS, kept));
  return Promise.race([fresh.then((response) => (response.status >= 500 ? kept : response)), late]).catch(() => kept);
}

addEventListener("install", (event) => (event as Waiting).waitUntil(keep()));
addEventListener("activate", (event) => (event as Waiting).waitUntil(takeOver()));
addEventListener("fetch", (event) => {
  const fetching = event as Fetching;
  const { request } = fetching;
  if (request.mode === "navigate" && pages.includes(request.url.replace(/[?#].*/, ""))) {
    fetching.respondWith(page(fetching));
  } else if (request.method === "GET" && request.url.startsWith(site + RELEASE.replace(/\w+$/, ""))) {
    // Also for a newer release, whose own service worker has kept its files and waits to take over.
    fetching.respondWith(caches.match(request, { ignoreVary: true }).then((kept) => kept ?? fetch(request)));
  }
});
