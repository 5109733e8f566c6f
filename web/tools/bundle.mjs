// node bundle.mjs SITE INPUTS.json: bundles the page and its workers, and lists what went into them.
import { writeFileSync } from "node:fs";
import { build } from "esbuild";

const [outdir, inputs] = process.argv.slice(2);
const options = {
  outdir,
  bundle: true,
  format: "esm",
  target: "es2022",
  minify: true,
  metafile: true,
  loader: { ".woff2": "file" },
  assetNames: "fonts/[name]",
  logLevel: "warning",
};
const workers = { offline: "src/offline.ts", worker: "src/engine/worker.ts", renderer: "src/engine/renderer.ts" };
const built = await Promise.all([
  build({ ...options, entryPoints: { app: "src/main.tsx" }, splitting: true, chunkNames: "[name]" }),
  build({ ...options, entryPoints: workers }),
]);
writeFileSync(inputs, JSON.stringify(built.flatMap(({ metafile }) => Object.keys(metafile.inputs))));
