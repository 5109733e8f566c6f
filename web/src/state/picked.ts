/** Files as the user hands them over: picked, or dropped alone or in folders. */

import type { PickedFile } from "../engine/calls.gen";

export interface Picked extends PickedFile {
  /** A File is a snapshot. A dropped one has an entry, which can take another. */
  entry?: FileSystemFileEntry;
  /** The dropped folder that it came in. */
  root?: FileSystemDirectoryEntry;
}

export interface Handed {
  loose: Picked[];
  folders: Picked[][];
}

const MOST_FILES = 100_000; // as in limits.py; stopping here keeps a dropped home folder from hanging the page

const snapshot = (entry: FileSystemFileEntry) => new Promise<File>((resolve, reject) => entry.file(resolve, reject));

export function fromInput(files: File[]): Handed {
  const picked = files.map((file) => ({ path: file.webkitRelativePath || file.name, file }));
  if (!files[0]?.webkitRelativePath) return { loose: picked, folders: [] };
  return { loose: [], folders: [picked.filter(({ path }) => !path.includes("/."))] };
}

/** The input is made on demand, so that the document holds just one for scripts to find. */
export function pick(what: "files" | "folder", take: (handed: Handed) => void): void {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
  input.webkitdirectory = what === "folder";
  input.addEventListener("change", () => input.files?.length && take(fromInput([...input.files])));
  input.click();
}

export async function fromDrop(data: DataTransfer): Promise<Handed> {
  // The items are gone once this handler first waits.
  const items = [...data.items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const handed: Handed = { loose: [], folders: [] };
  for (const { entry, file } of items) {
    if (entry?.isDirectory) handed.folders.push(await list(entry as FileSystemDirectoryEntry));
    else if (file) handed.loose.push({ path: file.name, file, entry: (entry as FileSystemFileEntry) ?? undefined });
  }
  return handed;
}

const list = async (root: FileSystemDirectoryEntry) => (await walk(root, [])).map((picked) => ({ ...picked, root }));

async function walk(directory: FileSystemDirectoryEntry, found: Picked[]): Promise<Picked[]> {
  const reader = directory.createReader();
  const next = () => new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch = await next(); batch.length; batch = await next()) {
    for (const child of batch.filter(({ name }) => !name.startsWith("."))) {
      if (child.isDirectory) {
        await walk(child as FileSystemDirectoryEntry, found);
      } else {
        const entry = child as FileSystemFileEntry;
        const file = await snapshot(entry).catch(() => null); // a link to nothing
        if (file) found.push({ path: entry.fullPath.slice(1), file, entry });
      }
    }
    if (found.length > MOST_FILES) throw new Error("That folder is past the limit of 100,000 files.");
  }
  return found;
}

/** The same file as it is on disk now, where the browser allows that. */
export async function withFreshSnapshot(picked: Picked): Promise<Picked> {
  return { ...picked, file: picked.entry ? await snapshot(picked.entry).catch(() => picked.file) : picked.file };
}

/** A folder is listed again. Files that were added to it from elsewhere stay. */
export async function refreshed(files: Picked[]): Promise<Picked[]> {
  const root = files.find((picked) => picked.root)?.root;
  const added = await Promise.all(files.filter((picked) => !root || picked.root !== root).map(withFreshSnapshot));
  const paths = new Set(added.map(({ path }) => path));
  return [...(root ? await list(root) : []).filter(({ path }) => !paths.has(path)), ...added];
}

export const forEngine = (files: Picked[]) => files.map(({ path, file }) => ({ path, file }));

export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1);
