// Adds rows.

import * as write from "tickhost:job/write@0.1.1";
import { checkOptions, listOf } from "./arguments.ts";
import { nothingWritten, type Written, written } from "./changed.ts";
import { type Column, nameIn, namesIn, toSeries } from "./column.ts";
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
  options: Insertion<C> = {},
): Written<C> {
  checkOptions("`insert`", options, ["ignoreConflicts", "returning"]);
  const { ignoreConflicts = false, returning } = options;
  const given = listOf("`insert`", rows);
  if (!given.length) return nothingWritten(returning);
  const table = into[DECLARED].name;
  const insertion = { table, rows: seriesOf(into, given), ignoreConflicts, returning: namesIn(table, returning) };
  return written(returning, host(write.insert, insertion));
}

/**
 * Inserts each row, or overwrites the one with its key unless that has a greater `version`.
 * Tells which rows were not stale.
 */
export function upsertIfNewer<T extends Table>(into: T, rows: Rows<T>, version: Column): boolean[] {
  const table = into[DECLARED].name;
  const given = listOf("`upsertIfNewer`", rows);
  return given.length ? host(write.upsertIfNewer, table, seriesOf(into, given), nameIn(table, version)) : [];
}

/** The host's form of the rows. A column that any row has is required of all, so that none is silently dropped. */
function seriesOf(table: Table, rows: readonly object[]) {
  const names = new Set(rows.flatMap(Object.keys));
  return toSeries(columnsOf(table, [...names]), rows);
}
