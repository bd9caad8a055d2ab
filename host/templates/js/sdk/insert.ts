// Adds rows.

import * as write from "tickhost:job/write@0.1.1";
import { type Column, nameIn, namesIn, type Row, toRows, toSeries } from "./column.ts";
import { host } from "./errors.ts";
import type { Input } from "./kinds.ts";
import { columnsOf, DECLARED, type Table } from "./table.ts";

/** Rows of a table, all with the same columns. */
export type Rows<T extends Table> = readonly {
  [Name in keyof T & string]?: T[Name] extends Column<string, infer Value> ? Input<Value> : never;
}[];

interface Insertion<C> {
  /** Leaves out rows that a primary key or unique index would refuse. */
  ignoreConflicts?: boolean;
  /** Columns to return of each row that was added, such as a generated key. */
  returning?: C[];
}

/** Adds rows. */
export function insert<T extends Table, C extends Column = never>(
  into: T,
  rows: Rows<T>,
  { ignoreConflicts = false, returning }: Insertion<C> = {},
): Row<C>[] {
  if (!rows.length) return [];
  const table = into[DECLARED].name;
  const insertion = { table, rows: seriesOf(into, rows), ignoreConflicts, returning: namesIn(table, returning) };
  return toRows(returning, host(write.insert, insertion));
}

/**
 * Inserts each row, or overwrites the one with its key unless that has a greater `version`.
 * Tells which rows were not stale.
 */
export function upsertIfNewer<T extends Table>(into: T, rows: Rows<T>, version: Column): boolean[] {
  const table = into[DECLARED].name;
  return rows.length ? host(write.upsertIfNewer, table, seriesOf(into, rows), nameIn(table, version)) : [];
}

/** A column that any row has is asked of all, so that none is dropped unseen. */
function seriesOf(table: Table, rows: readonly object[]) {
  return toSeries(columnsOf(table, [...new Set(rows.flatMap(Object.keys))]), rows);
}
