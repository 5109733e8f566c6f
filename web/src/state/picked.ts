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

/** The same files as they are on disk now, where the browser allows that. */
export function refreshed(files: Picked[]): Promise<Picked[]> {
  const root = files[0]?.root;
  if (root && files.every((picked) => picked.root)) return list(root);
  return Promise.all(
    files.map(async (picked) => ({
      ...picked,
      file: picked.entry ? await snapshot(picked.entry).catch(() => picked.file) : picked.file,
    })),
  );
}

const GLIMPSE = 16384;

/**
 * Whether two files of one name are two files, as against one that was overwritten, whose old snapshot can no
 * longer be read. A page sees no paths, so files alike in size, time and three glimpses count as one.
 */
export async function isAnotherFile(old: File, fresh: File): Promise<boolean> {
  const glimpse = async (file: File) => {
    const starts = [0, Math.floor(file.size / 2), Math.max(file.size - GLIMPSE, 0)];
    return new Uint8Array(await new Blob(starts.map((start) => file.slice(start, start + GLIMPSE))).arrayBuffer());
  };
  const before = await glimpse(old).catch(() => null);
  if (!before) return false;
  if (old.size !== fresh.size || old.lastModified !== fresh.lastModified) return true;
  return (await glimpse(fresh)).some((byte, i) => byte !== before[i]);
}

export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1);
