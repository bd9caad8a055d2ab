// What an insert, or a change by filter, returns.

import type { Columns } from "tickhost:job/types@0.1.1";
import { rowsChanged } from "tickhost:job/write@0.1.1";
import { type Column, type Row, toRows } from "./column.ts";
import { host } from "./errors.ts";

/** The rows that a write changed, if it has `returning`. Either way `count` and `length` are their number. */
export type Written<C extends Column> = [C] extends [never] ? Changed : Row<C>[] & { readonly count: number };

/** The number of writes that `rows-changed` counts back through. */
let writes = 0;

/** The result of a write that has no `returning`. */
export class Changed {
  readonly #position = writes;
  #count?: number;

  constructor(count?: number) {
    this.#count = count;
  }

  /** How many rows the write changed. Reading this keeps the host from merging the run's writes. */
  get count(): number {
    const laterWrites = writes - this.#position;
    this.#count ??= Number(host(rowsChanged, laterWrites));
    return this.#count;
  }

  get length(): number {
    return this.count;
  }
}

// Iterating over a `Changed` throws, or `Array.from` would make a list of undefined.
// The iterator is left out of the type, so the build refuses a loop.
Object.defineProperty(Changed.prototype, Symbol.iterator, {
  get() {
    throw new TypeError("this write gives only a `count`: ask for its rows with `returning`");
  },
});

/**
 * Makes the result of an insert or a change by filter. Every answer to such a write must pass through here, or later
 * counts would be those of other writes.
 */
export function written<C extends Column>(returning: C[] | undefined, answer: Columns): Written<C> {
  writes += 1;
  return (returning?.length ? counted(toRows(returning, answer)) : new Changed()) as Written<C>;
}

/** The result of a write that had nothing to send. */
export function nothingWritten<C extends Column>(returning: C[] | undefined): Written<C> {
  return (returning?.length ? counted([]) : new Changed(0)) as Written<C>;
}

function counted(rows: object[]): unknown {
  return Object.defineProperty(rows, "count", { value: rows.length });
}
