// Tells operators what a run did. In a handler, `console` writes here too.

import * as wit from "tickhost:job/report@0.1.1";
import { stringifyJson } from "./json.ts";

function show(part: any): string {
  const plain = Array.isArray(part) || part?.toString === Object.prototype.toString;
  try {
    return plain ? stringifyJson(part) : String(part);
  } catch {
    // A cycle must not fail the run.
    return "[object]";
  }
}

const logger = (level: wit.Level) => (...parts: unknown[]) => wit.log(level, parts.map(show).join(" "));

/** Each of these four functions adds a line to the run's record, whether or not it commits. */
export const debug = logger("debug");
export const info = logger("info");
export const warn = logger("warn");
export const error = logger("error");

/** Adds to a counter at `/metrics` if the run commits. */
export function count(name: string, amount: number | bigint = 1): void {
  if (amount < 0) throw new RangeError("a counter cannot go down");
  wit.count(name, BigInt(amount));
}
