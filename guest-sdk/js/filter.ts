// Conditions on rows. A column's methods make the simple ones.

import type { Term } from "tickhost:job/query@0.1.1";

interface Traits {
  /** The table of the columns that the filter names with `outer`. */
  outer?: string;
  /** The filter can hold for every row, whatever the row holds, as `and()` does. */
  always?: boolean;
  /** The filter can fail for every row, whatever the row holds, as `oneOf([])` does. */
  never?: boolean;
}

/** A condition on the rows of one table. */
export class Filter {
  /** A filter that names no column of the row has no table, and suits any. */
  constructor(
    readonly table: string | undefined,
    readonly terms: Term[],
    readonly traits: Traits = {},
  ) {}
}

/** Matches every row. A write whose filter does not depend on the row is refused, unless it has this. */
export const allRows = new Filter(undefined, [{ tag: "all", val: 0 }]);

/** Matches the rows that match all of these filters. */
export function and(...filters: Filter[]): Filter {
  const traits = traitsOf("`and`", filters);
  const always = traits.every((one) => one.always);
  const never = traits.some((one) => one.never);
  return join(filters, { tag: "all", val: filters.length }, always, never);
}

/** Matches the rows that match any of these filters. */
export function or(...filters: Filter[]): Filter {
  const traits = traitsOf("`or`", filters);
  const always = traits.some((one) => one.always);
  const never = traits.every((one) => one.never);
  return join(filters, { tag: "any", val: filters.length }, always, never);
}

/** Negates a filter. As in SQL, a row whose column is null meets neither `eq` nor its opposite: see `differsFrom`. */
export function not(filter: Filter): Filter {
  const [{ always, never }] = traitsOf("`not`", [filter]);
  return join([filter], { tag: "not" }, never, always);
}

/** Holds if the filter's table has a row that matches it. `outer` names a column of the enclosing row. */
export function exists(filter: Filter): Filter {
  const [{ outer, never }] = traitsOf("`exists`", [filter]);
  if (!filter.table) throw new TypeError("the filter of `exists` names no column of the table to look into");
  const terms: Term[] = [...filter.terms, { tag: "exists", val: filter.table }];
  return new Filter(outer, terms, { always: !outer, never: !outer || never });
}

function traitsOf(what: string, filters: Filter[]): Traits[] {
  return filters.map((filter) => checked(what, filter).traits);
}

function checked(what: string, filter: unknown): Filter {
  if (filter instanceof Filter) return filter;
  const given = filter === null ? "null" : typeof filter;
  throw new TypeError(`${what} takes a filter, such as \`seat.id.eq(7)\` or \`allRows\`, but was given: ${given}`);
}

function join(filters: Filter[], last: Term, always?: boolean, never?: boolean): Filter {
  const table = filters.find((filter) => filter.table)?.table;
  const outer = filters.find(({ traits }) => traits.outer)?.traits.outer;
  const stray = filters.find(({ traits }) => traits.outer && traits.outer !== outer);
  if (stray) throw new TypeError(`\`outer\` names columns of both ${outer} and ${stray.traits.outer}`);
  const operands = filters.flatMap((filter) => termsFor(table, filter));
  return new Filter(table, [...operands, last], { outer, always, never });
}

function termsFor(table: string | undefined, filter: Filter): Term[] {
  if (filter.table && filter.table !== table) {
    throw new TypeError(`a filter on ${filter.table} is used for ${table}: look into another table with \`exists\``);
  }
  return filter.terms;
}

/** The terms of a `where` that may be left out. One that is there but undefined is a filter that has been lost. */
export function optionalWhere(table: string, options: { where?: Filter }): Term[] {
  return "where" in options ? termsFor(table, checked("`where`", options.where)) : [];
}

/** The terms of the `where` that alone decides which rows a write changes. */
export function requiredWhere(table: string, options: { where?: Filter }): Term[] {
  const terms = optionalWhere(table, options);
  if (!options.where || options.where.traits.always) {
    const advice = "give `where` a filter that depends on the row, or write `where: allRows`";
    throw new TypeError(`this would change all rows of ${table}: ${advice}`);
  }
  return terms;
}
