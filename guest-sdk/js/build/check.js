// The first step of `npm run build`: checks the project's types, and looks for the slips that types let through.

import { spawnSync } from "node:child_process";
import { relative, resolve } from "node:path";
import { API } from "typescript/unstable/sync";
import { findSlips } from "./slips.js";

/** Prints each slip in the author's own files, and tells whether there was none. */
function checkSlips() {
  const config = resolve("tsconfig.json");
  const api = new API({ cwd: process.cwd() });
  try {
    const [{ program, checker }] = api.updateSnapshot({ openProjects: [config] }).getProjects();
    let isClean = true;
    for (const name of program.getSourceFileNames()) {
      const path = relative(".", name).replaceAll("\\", "/");
      const isLibrary = /^sdk\/|node_modules\/|\.d\.ts$/.test(path);
      if (isLibrary) continue;
      const file = program.getSourceFile(name);
      if (!file) continue;
      for (const { node, message } of findSlips(file, checker)) {
        const { line, character } = file.getLineAndCharacterOfPosition(node.getStart());
        console.error(`${path}(${line + 1},${character + 1}): error: ${message}`);
        isClean = false;
      }
    }
    return isClean;
  } finally {
    api.close();
  }
}

const hasRightTypes = spawnSync("tsc", { shell: true, stdio: "inherit" }).status === 0;
const hasNoSlips = checkSlips();
process.exitCode = hasRightTypes && hasNoSlips ? 0 : 1;
