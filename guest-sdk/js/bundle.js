// Rolldown's configuration for `npm run build`.

import { SourceMap } from "node:module";
import { basename } from "node:path";
import { watchAsyncFunctions } from "./build/async.js";

/** @typedef {import("rolldown").OutputChunk} Chunk */
/** @typedef {{ file: string, line: number } | undefined} Origin */

/**
 * The source file and line of each line of the bundle, where it has one.
 *
 * @param {Chunk} chunk
 * @returns {Origin[]}
 */
function originsOf(chunk) {
  const map = new SourceMap(JSON.parse(chunk.map.toString()));
  return chunk.code.split("\n").map((text, index) => {
    const { generatedLine, originalSource, originalLine } = map.findEntry(index, text.length);
    if (generatedLine !== index || !originalSource) return undefined;
    return { file: originalSource.replace(/^(\.\.\/)+/, ""), line: originalLine + 1 };
  });
}

/**
 * The table by which errors.ts names the author's own lines, since the engine sees only the bundle.
 *
 * @param {Chunk} chunk
 * @param {Origin[]} origins
 */
function placesOf(chunk, origins) {
  const lines = {};
  origins.forEach((origin, index) => {
    const isAuthors = origin && !/^sdk\/|node_modules\/|^\W/.test(origin.file);
    if (isAuthors) lines[index + 1] = `${origin.file}:${origin.line}`;
  });
  return { bundle: basename(chunk.fileName), lines };
}

/** @type {import("rolldown").Plugin["generateBundle"]} */
function finish(_, files) {
  const chunk = Object.values(files).find((file) => file.type === "chunk");
  const { code } = chunk;
  const origins = originsOf(chunk);
  const lineIndexAt = (offset) => code.slice(0, offset).split("\n").length - 1;
  const isInSdk = (offset) => origins[lineIndexAt(offset)]?.file.startsWith("sdk/");
  const watched = watchAsyncFunctions(code, this.parse(code), isInSdk);
  const places = JSON.stringify(placesOf(chunk, origins));
  chunk.code = `${watched}\nglobalThis.TICKHOST_PLACES = ${places};\n`;
  // jco takes the code alone.
  delete files[chunk.sourcemapFileName];
}

export default {
  external: /^tickhost:/,
  resolve: { symlinks: false },
  // jco would lower the code to ES2016, and warn of every bigint.
  transform: { target: "es2024" },
  output: { sourcemap: "hidden" },
  plugins: [{ name: "tickhost", generateBundle: finish }],
};
