/** Starting a worker from this release's own folder. */

/** A worker starts from a blob, so its address says nothing, and it is given the folder as its name. */
export const releaseFolder = () => (typeof document === "undefined" ? self.name : new URL(".", import.meta.url).href);

/** The page's Content Security Policy binds a worker only if it starts from a blob. */
export function spawn(script: string): Worker {
  const name = releaseFolder();
  const code = `import ${JSON.stringify(new URL(script, name))};`;
  return new Worker(URL.createObjectURL(new Blob([code], { type: "text/javascript" })), { type: "module", name });
}
