// What a plugin remembers for itself, across its versions. Changes commit with the run.

import * as wit from "tickhost:job/state@0.1.1";
import { checkOptions, listOf } from "./arguments.ts";
import { host } from "./errors.ts";

/** The values of up to 1,000 keys. Here and below, undefined stands for no entry. */
export const getAll = (keys: string[]): (string | undefined)[] => host(wit.get, listOf("`getAll`", keys));

export const get = (key: string): string | undefined => getAll([key])[0];

/** Makes each swap whose key has the expected value, in order, and tells which it made. */
export function compareAndSwapAll(swaps: wit.Swap[]): boolean[] {
  // A swap whose `new` is misspelt would remove its entry.
  for (const swap of swaps) checkOptions("a swap", swap, ["key", "expected", "new"]);
  return host(wit.compareAndSwap, swaps);
}

export function compareAndSwap(key: string, expected: string | undefined, value: string | undefined): boolean {
  return compareAndSwapAll([{ key, expected, new: value }])[0];
}

/** Commits what the run has done so far. If the task fails later, its next attempt finds the cursor. */
export const checkpoint = (at: string): void => host(wit.checkpoint, at);

/** The cursor of the last checkpoint, if the work that it belongs to has not succeeded since. */
export const cursor = (): string | undefined => host(wit.cursor);
