/** Hand a file to the user, as a download. */
export function save(blob: Blob | null, name: string): void {
  if (!blob) return;
  const href = URL.createObjectURL(blob);
  const download = name.replace(/[^\p{L}\p{M}\p{N}\p{Extended_Pictographic}_.-]+/gu, "_");
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
