// Conditions on rows. A column's methods make the simple ones.

import type { Term } from "tickhost:job/query@0.1.1";

/** A condition on the rows of one table. */
export class Filter {
  /** `exists` has no table, because it suits any. */
  constructor(
    readonly table: string | undefined,
    readonly terms: Term[],
  ) {}
}

/** All of these hold. */
export const and = (...filters: Filter[]) => join(filters, { tag: "all", val: filters.length });

/** One or more of these hold. */
export const or = (...filters: Filter[]) => join(filters, { tag: "any", val: filters.length });

/** This is false. As in SQL, a comparison with null is neither true nor false. */
export const not = (filter: Filter) => join([filter], { tag: "not" });

/** The table that the filter is about has a row that meets it. `outer` names a column of the enclosing row. */
export function exists(filter: Filter): Filter {
  if (!filter.table) throw new TypeError("the filter of `exists` names no column of the table to look into");
  return new Filter(undefined, [...filter.terms, { tag: "exists", val: filter.table }]);
}

function join(filters: Filter[], last: Term): Filter {
  const table = filters.find((filter) => filter.table)?.table;
  return new Filter(table, [...filters.flatMap((filter) => termsFor(table, filter)), last]);
}

export function termsFor(table: string | undefined, filter?: Filter): Term[] {
  if (filter?.table && filter.table !== table) {
    throw new TypeError(`a filter on ${filter.table} is used for ${table}: look into another table with \`exists\``);
  }
  return filter?.terms ?? [];
}
