/** Saving an edited model. Its weights never pass through memory as a whole. */

import type { CopyFile } from "../engine/calls.gen";
import { type CallOptions, call } from "../engine/client";
import { save } from "../ui/save";

const PAUSE_MS = 300; // a browser drops downloads that follow each other at once
const PIECE_BYTES = 8 * 2 ** 20;
const PIECES_AHEAD = 3;

declare const showDirectoryPicker: (options: { mode: "readwrite" }) => Promise<FileSystemDirectoryHandle>;

export const canStream = () => "showDirectoryPicker" in window;

/** The browser copies the slices of the dropped files from disk to disk. */
export async function download(model: number, files: CopyFile[], onlyChanged: boolean): Promise<void> {
  for (const [file, { name, changed }] of files.entries()) {
    if (onlyChanged && !changed) continue;
    const parts = await call("blob_parts", { model, file });
    const pieces = parts.map(({ data, slice }) => slice?.file.slice(slice.start, slice.stop) ?? data ?? "");
    save(new Blob(pieces, { type: "application/octet-stream" }), name);
    if (files.length > 1) await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
}

/** A folder, since the dialog for a file empties the one that is chosen, and that may be a model. Null if none is. */
export const chooseFolder = () =>
  showDirectoryPicker({ mode: "readwrite" }).catch((error) =>
    error.name === "AbortError" ? null : Promise.reject(error),
  );

const holds = (folder: FileSystemDirectoryHandle, name: string) =>
  folder.getFileHandle(name).then(
    () => true,
    (error) => error.name !== "NotFoundError",
  );

async function* piecesOf(model: number, file: number, size: number, signal?: AbortSignal) {
  const coming = [];
  for (let offset = 0; offset < size; offset += PIECE_BYTES) {
    const length = Math.min(PIECE_BYTES, size - offset);
    const piece = call("copy_bytes", { model, file, offset, length }, { signal, background: true });
    piece.catch(() => {}); // its turn may never come
    if (coming.push(piece) === PIECES_AHEAD) yield* coming.splice(0, 1);
  }
  yield* coming;
}

/** The browser keeps what is written aside until it is closed, so the files are empty until all are whole. */
export async function stream(
  model: number,
  files: CopyFile[],
  folder: FileSystemDirectoryHandle,
  { signal, onProgress }: CallOptions,
): Promise<void> {
  for (const { name } of files) {
    if (await holds(folder, name)) throw new Error(`That folder has a file ${name}, and no file is ever replaced.`);
  }
  const total = files.reduce((sum, { bytes }) => sum + bytes, 0);
  const [made, open] = [[] as string[], [] as FileSystemWritableFileStream[]];
  let done = 0;
  try {
    for (const [file, { name, bytes }] of files.entries()) {
      const handle = await folder.getFileHandle(name, { create: true });
      made.push(name);
      const out = await handle.createWritable();
      open.push(out);
      for await (const piece of piecesOf(model, file, bytes, signal)) {
        await out.write(piece);
        done += piece.length;
        onProgress?.({ doing: `Saving ${name}`, fraction: done / total });
      }
    }
    onProgress?.({ doing: "Finishing the copy", fraction: null });
    for (const out of open.toReversed()) await out.close();
  } catch (error) {
    await Promise.allSettled(open.map((out) => out.abort()));
    await Promise.allSettled(made.map((name) => folder.removeEntry(name)));
    throw error;
  }
}
