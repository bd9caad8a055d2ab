// Names a table's columns, and declares what the plugin does to them.

import type * as manifest from "tickhost:job/manifest@0.1.1";
import { checkOptions } from "./arguments.ts";
import { Column } from "./column.ts";
import type { Kind } from "./kinds.ts";

export const DECLARED = Symbol("declared");

/** A table whose rows are `R`. Its properties are its columns, so `Object.values` gives them all. */
export type Table<R = {}> = { readonly [Name in keyof R & string]: Column<Name, R[Name]> } & {
  readonly [DECLARED]: manifest.Table;
};

/** What the plugin needs of a table. The host refuses everything else. */
interface Access<Name extends PropertyKey> {
  /** A primary key or unique index, which may also be read. Deadlines need it, as do changes by key or with a limit. */
  key?: Name[];
  /** Columns that may be read, filtered on and sorted by. */
  read?: Name[];
  /** Columns that new rows may be given. */
  insert?: Name[];
  /** Columns that may be changed. */
  update?: Name[];
  /** Rows may be deleted. */
  delete?: boolean;
  /** Columns that may be read, and change only along their `edges`. A new row may have an `initial` state. */
  machines?: { [Column in Name]?: { edges: [source: string, target: string][]; initial?: string[] } };
}

/** Declares a table, named as the database spells it, without quotes. List the table in the plugin's `tables`. */
export function table<R>(
  name: string,
  access: { columns: { [Name in keyof R]: Kind<R[Name]> } } & NoInfer<Access<keyof R>>,
): Table<R>;
export function table(name: string, access: { columns: Record<string, Kind<any>> } & Access<any>): Table {
  checkOptions("`table`", access, ["columns", "key", "read", "insert", "update", "delete", "machines"]);
  const { key = [], read = [], insert = [], update = [], machines = {} } = access;
  for (const machine of Object.values(machines)) checkOptions("a machine", machine, ["edges", "initial"]);
  const kinds = Object.entries(access.columns);

  function declare(column: string, kind: Kind<unknown>): manifest.Column {
    const machine = machines[column] && { initial: [], ...machines[column] };
    const allowed = {
      read: machine || key.includes(column) || read.includes(column),
      insert: machine?.initial.length || insert.includes(column),
      update: machine || update.includes(column),
    };
    const granted = (["read", "insert", "update"] as const).filter((one) => allowed[one]);
    return { name: column, access: granted, kind: kind.name, machine };
  }

  const columns = kinds.map(([column, kind]) => declare(column, kind)).filter((column) => column.access.length);
  const made: any = { [DECLARED]: { name, key, columns, delete: access.delete ?? false } };
  for (const [column, kind] of kinds) made[column] = new Column(made, name, column, kind);
  // A misspelled name fails the build.
  columnsOf(made, [...key, ...read, ...insert, ...update, ...Object.keys(machines)]);
  return made;
}

export function columnsOf(from: Table, names: string[]): Column[] {
  return names.map((name) => {
    if (!Object.hasOwn(from, name)) throw new TypeError(`${name} is not among the columns of ${from[DECLARED].name}`);
    return (from as any)[name];
  });
}
