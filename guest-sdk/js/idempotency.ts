// Keys that let work happen once, however many tasks ask for it.

import * as wit from "tickhost:job/idempotency@0.1.1";
import { listOf } from "./arguments.ts";
import { host } from "./errors.ts";
import { type Duration, optionalMicros } from "./instant.ts";

/** Tells which keys are new, and remembers them if the run commits: for `keepFor`, or else for ever. */
export function claim(keys: string[], keepFor?: Duration): boolean[] {
  return host(wit.claim, listOf("`claim`", keys), optionalMicros(keepFor));
}

/** Claims one key, and tells whether it is new. */
export const firstTime = (key: string, keepFor?: Duration): boolean => claim([key], keepFor)[0];
