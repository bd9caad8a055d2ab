// Updates, moves and deletes rows: those that match a filter, or those with given keys.

import type { Assignment } from "tickhost:job/query@0.1.1";
import * as machine from "tickhost:job/state-machine@0.1.1";
import * as write from "tickhost:job/write@0.1.1";
import { type Column, namesIn, type Operand, type Row, toRows, toSeries } from "./column.ts";
import { host } from "./errors.ts";
import { type Filter, termsFor } from "./filter.ts";
import { columnsOf, DECLARED, type Table } from "./table.ts";

interface Where {
  /** What a row must meet. */
  where?: Filter;
}

interface Matching<C> extends Where {
  limit?: number;
  /** Columns to return of the rows that changed, in no set order. */
  returning?: C[];
}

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
): Row<C>[] {
  const set = assignments(table, options.set);
  return toRows(options.returning, host(write.updateWhere, { ...matching(table, options), set }));
}

/** Changes rows by key, in order, and tells which changed. `each` gives every row a value of its own. */
export function updateByKey<T extends Table>(table: T, keys: Keys, options: Where & { set: Changes<T> }): boolean[] {
  return host(write.updateIf, { ...keyed(table, keys, options), set: assignments(table, options.set) });
}

/** Moves the rows that match, and are in the state `source`, along an edge of the column's machine. */
export function transition<C extends Column = never>(
  { owner, name }: Column,
  source: string,
  target: string,
  options: Matching<C> & { set?: Record<string, unknown> } = {},
): Row<C>[] {
  const change = { ...matching(owner, options), set: assignments(owner, options.set) };
  return toRows(options.returning, host(machine.transitionWhere, { column: name, source, target }, change));
}

/** `transition` by key. Tells which rows moved. */
export function transitionByKey(
  { owner, name }: Column,
  source: string,
  target: string,
  keys: Keys,
  options: Where & { set?: Record<string, unknown> } = {},
): boolean[] {
  const change = { ...keyed(owner, keys, options), set: assignments(owner, options.set) };
  return host(machine.transitionIf, { column: name, source, target }, change);
}

/** Deletes the rows that match. */
export function remove<C extends Column = never>(table: Table, options: Matching<C>): Row<C>[] {
  return toRows(options.returning, host(write.deleteWhere, matching(table, options)));
}

/** Deletes rows by key, and tells which it did. */
export function removeByKey(table: Table, keys: Keys, options: Where = {}): boolean[] {
  return host(write.deleteIf, keyed(table, keys, options));
}

function matching(of: Table, { where, limit, returning }: Matching<Column>) {
  const table = of[DECLARED].name;
  return { table, filter: termsFor(table, where), limit, returning: namesIn(table, returning) };
}

function keyed(of: Table, keys: Keys, { where }: Where) {
  const { name: table, key } = of[DECLARED];
  return { table, key: toSeries(columnsOf(of, key), keys), condition: termsFor(table, where) };
}

function assignments(table: Table, set: Record<string, unknown> = {}): Assignment[] {
  return columnsOf(table, Object.keys(set)).map((column) => {
    const to = set[column.name];
    const [tag, operand] = to instanceof Addition ? (["add", to.amount] as const) : (["to", to] as const);
    return { column: column.name, change: { tag, val: column.operand(operand) } };
  });
}
