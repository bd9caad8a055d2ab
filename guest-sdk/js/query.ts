// Reads with SQL.

import * as sql from "tickhost:job/sql@0.1.1";
import { checkOptions, listOf } from "./arguments.ts";
import { Column, toRows } from "./column.ts";
import { host, within } from "./errors.ts";
import type { Input, Kind } from "./kinds.ts";
import type { Table } from "./table.ts";

/** A parameter's kind. One in `[ ]` takes a list, for `IN (:name)`. */
type Parameter = Kind<any> | readonly [Kind<any>];

type Argument<P> = P extends readonly [Kind<infer T>]
  ? readonly Input<T>[]
  : P extends Kind<infer T>
    ? Input<T>
    : never;

type Arguments<P> = {} extends P ? [] : [given: { [Name in keyof P]: Argument<P[Name]> }];

interface Definition<P, R> {
  /** The database's own SQL. It may name only columns that the plugin declares with `read`. */
  sql: string;
  /** The SQL has each as `:name`. */
  parameters?: P;
  /** The kind of each column of a row, by the name that the SQL gives it. */
  columns: { [Name in keyof R]: Kind<R[Name]> };
}

export interface Query<P = any, R = any> {
  readonly declared: sql.Declaration;
  /** The query's columns, for a deadline. */
  readonly columns: { readonly [Name in keyof R & string]: Column<Name, R[Name]> };
  /** Runs the query. It sees what this run has written. */
  fetch(...given: Arguments<P>): R[];
}

/** Declares a query. List it in the plugin's `queries`. */
export function query<R, const P extends Record<string, Parameter> = {}>(
  name: string,
  definition: Definition<P, R>,
): Query<P, R>;
export function query(name: string, definition: Definition<Record<string, Parameter>, any>): Query {
  checkOptions("`query`", definition, ["sql", "parameters", "columns"]);
  const parameters = Object.entries(definition.parameters ?? {}).map(([parameter, type]) => {
    const isList = Array.isArray(type);
    return { name: parameter, kind: (isList ? type[0] : type) as Kind<unknown>, isList };
  });
  // No write takes a query, so its columns need no table.
  const columns = Object.entries<Kind<unknown>>(definition.columns).map(
    ([column, kind]) => new Column({} as Table, name, column, kind),
  );

  function fetch(given: Record<string, any> = {}) {
    checkOptions(`\`${name}\``, given, parameters.map((parameter) => parameter.name));
    const values = parameters.map(({ name: parameter, kind, isList }) =>
      within(`:${parameter}`, () => {
        const items = isList ? listOf("it", given[parameter]) : [given[parameter]];
        return items.map((item) => kind.toHost(item));
      }),
    );
    return toRows(columns, host(sql.fetch, name, values));
  }

  return {
    declared: {
      name,
      sql: definition.sql,
      parameters: parameters.map((parameter) => ({ ...parameter, kind: parameter.kind.name })),
      results: columns.map((column) => ({ name: column.name, kind: column.kind.name })),
    },
    columns: Object.fromEntries(columns.map((column) => [column.name, column])),
    fetch,
  };
}
