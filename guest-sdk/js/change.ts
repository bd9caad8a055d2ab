// Updates, moves and deletes rows: those that match a filter, or those with given keys.

import type { Assignment } from "tickhost:job/query@0.1.1";
import * as machine from "tickhost:job/state-machine@0.1.1";
import * as write from "tickhost:job/write@0.1.1";
import { checkedLimit, checkOptions, listOf } from "./arguments.ts";
import { type Written, written } from "./changed.ts";
import { type Column, hasNull, namesIn, type Operand, toSeries } from "./column.ts";
import { host } from "./errors.ts";
import { type Filter, optionalWhere, requiredWhere } from "./filter.ts";
import { columnsOf, DECLARED, type Table } from "./table.ts";

interface Where {
  /** What a row must meet. */
  where?: Filter;
}

interface Matching<C> {
  /** The rows to change. For all of them, give `allRows`. */
  where: Filter;
  limit?: number;
  /** Columns to return of the rows that changed, in no set order. */
  returning?: C[];
}

const MATCHING = ["where", "limit", "returning"];
const MATCHING_AND_SET = [...MATCHING, "set"];

/** New values, by column. */
type Changes<T> = {
  [Name in keyof T & string]?: T[Name] extends Column<string, infer V> ? Operand<V> | Addition<Operand<V>> : never;
};

/** Objects that have the table's key columns, and may have more. */
type Keys = readonly object[];

class Addition<T> {
  constructor(readonly amount: T) {}
}

/** In `set`: adds to the column's own value. A negative amount subtracts. */
export const add = <T>(amount: T) => new Addition(amount);

/** Changes the rows that match. */
export function update<T extends Table, C extends Column = never>(
  table: T,
  options: Matching<C> & { set: Changes<T> },
): Written<C> {
  checkOptions("`update`", options, MATCHING_AND_SET);
  const set = assignments(table, options.set);
  const answer = host(write.updateWhere, { ...matching(table, options), set });
  return written(options.returning, answer);
}

/** Changes rows by key, in order, and tells which changed. `each` gives every row a value of its own. */
export function updateByKey<T extends Table>(table: T, keys: Keys, options: Where & { set: Changes<T> }): boolean[] {
  checkOptions("`updateByKey`", options, ["where", "set"]);
  return host(write.updateIf, { ...keyed(table, keys, options), set: assignments(table, options.set) });
}

/** Moves the rows that match, and are in the state `source`, along an edge of the column's machine. */
export function transition<C extends Column = never>(
  { owner, name }: Column,
  source: string,
  target: string,
  options: Matching<C> & { set?: Record<string, unknown> },
): Written<C> {
  checkOptions("`transition`", options ?? {}, MATCHING_AND_SET);
  const change = { ...matching(owner, options), set: assignments(owner, options.set) };
  const answer = host(machine.transitionWhere, { column: name, source, target }, change);
  return written(options.returning, answer);
}

/** Moves rows by key along an edge of the column's machine, and tells which moved. */
export function transitionByKey(
  { owner, name }: Column,
  source: string,
  target: string,
  keys: Keys,
  options: Where & { set?: Record<string, unknown> } = {},
): boolean[] {
  checkOptions("`transitionByKey`", options, ["where", "set"]);
  const change = { ...keyed(owner, keys, options), set: assignments(owner, options.set) };
  return host(machine.transitionIf, { column: name, source, target }, change);
}

/** Deletes the rows that match. */
export function remove<C extends Column = never>(table: Table, options: Matching<C>): Written<C> {
  checkOptions("`remove`", options ?? {}, MATCHING);
  const answer = host(write.deleteWhere, matching(table, options));
  return written(options.returning, answer);
}

/** Deletes rows by key, and tells which were deleted. */
export function removeByKey(table: Table, keys: Keys, options: Where = {}): boolean[] {
  checkOptions("`removeByKey`", options, ["where"]);
  return host(write.deleteIf, keyed(table, keys, options));
}

function matching(of: Table, options: Partial<Matching<Column>> = {}) {
  const table = of[DECLARED].name;
  const filter = requiredWhere(table, options);
  return { table, filter, limit: checkedLimit(options.limit), returning: namesIn(table, options.returning) };
}

function keyed(of: Table, keys: Keys, options: Where) {
  const { name: table, key } = of[DECLARED];
  const series = toSeries(columnsOf(of, key), listOf("a change by key", keys));
  return { table, key: series, condition: optionalWhere(table, options) };
}

function assignments(table: Table, set: Record<string, unknown> = {}): Assignment[] {
  return columnsOf(table, Object.keys(set)).map((column) => {
    const to = set[column.name];
    if (!(to instanceof Addition)) return { column: column.name, change: { tag: "to", val: column.operand(to) } };
    if (hasNull(to.amount)) {
      throw new TypeError(`adding null to ${column.table}.${column.name} would erase its value`);
    }
    return { column: column.name, change: { tag: "add", val: column.operand(to.amount) } };
  });
}
