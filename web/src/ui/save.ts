/** Hand a file to the user, as a download. */
export function save(blob: Blob | null, name: string): void {
  if (!blob) return;
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name.replace(/[^\w.-]+/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
