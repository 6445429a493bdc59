/** Bundles the views, and gathers the licences of the packages that end up in the bundle. */

import { readFile, writeFile } from "node:fs/promises";

import { build } from "esbuild";

const outdir = "../workbench/views/static";

const { metafile } = await build({
  entryPoints: { widget: "src/hosts/widget.ts", page: "src/hosts/page.ts" },
  outdir,
  bundle: true,
  minify: true,
  metafile: true,
  format: "esm",
  target: "es2022",
});

const packages = Object.values(metafile.outputs)
  .flatMap(({ inputs }) => Object.keys(inputs))
  .flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
const notices = [...new Set(packages)].sort().map(async (folder) => {
  const name = folder.split("node_modules/").at(-1);
  return `${name}\n\n${await readFile(`${folder}/LICENSE`, "utf8")}`;
});
await writeFile(`${outdir}/third-party-licenses.txt`, (await Promise.all(notices)).join("\n\n"));
