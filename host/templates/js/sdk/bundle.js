// Rolldown's configuration for `npm run build`.

import { SourceMap } from "node:module";
import { basename } from "node:path";

/** The engine sees only the bundle. This adds the table by which errors.ts names the author's own lines. */
function addPlaces(_, files) {
  const chunk = Object.values(files).find((file) => file.type === "chunk");
  const map = new SourceMap(JSON.parse(chunk.map.toString()));
  const code = chunk.code.split("\n");
  const lines = {};
  code.forEach((text, line) => {
    const { generatedLine, originalSource, originalLine } = map.findEntry(line, text.length);
    const file = originalSource?.replace(/^(\.\.\/)+/, "");
    if (generatedLine === line && file && !/^sdk\/|node_modules\/|^\W/.test(file)) {
      lines[line + 1] = `${file}:${originalLine + 1}`;
    }
  });
  chunk.code += `\nglobalThis.TICKHOST_PLACES = ${JSON.stringify({ bundle: basename(chunk.fileName), lines })};\n`;
  // jco takes the code alone.
  delete files[chunk.sourcemapFileName];
}

export default {
  external: /^tickhost:/,
  resolve: { symlinks: false },
  // jco would lower the code to ES2016, and warn of every bigint.
  transform: { target: "es2024" },
  output: { sourcemap: "hidden" },
  plugins: [{ name: "places", generateBundle: addPlaces }],
};
