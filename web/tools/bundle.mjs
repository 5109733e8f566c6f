// node bundle.mjs SITE INPUTS.json: bundles the page and its workers, and lists what went into them.
import { writeFileSync } from "node:fs";
import { build } from "esbuild";

const [outdir, inputs] = process.argv.slice(2);
const { metafile } = await build({
  entryPoints: {
    app: "src/main.tsx",
    offline: "src/offline.ts",
    worker: "src/engine/worker.ts",
    renderer: "src/engine/renderer.ts",
  },
  outdir,
  bundle: true,
  format: "esm",
  target: "es2022",
  minify: true,
  metafile: true,
  loader: { ".woff2": "file" },
  assetNames: "fonts/[name]",
  logLevel: "warning",
});
writeFileSync(inputs, JSON.stringify(Object.keys(metafile.inputs)));
