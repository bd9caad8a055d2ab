// Reads rows.

import * as read from "tickhost:job/read@0.1.1";
import { checkedLimit, checkOptions } from "./arguments.ts";
import { Column, nameIn, namesIn, type Output, outputIn, type Row, toRows } from "./column.ts";
import { host } from "./errors.ts";
import { type Filter, optionalWhere } from "./filter.ts";
import { integer } from "./kinds.ts";
import { DECLARED, type Table } from "./table.ts";

interface Selection {
  where?: Filter;
  /** Each is a column, or its `descending()`. */
  orderBy?: (Column | { descending: Column })[];
  /** For paging: keeps the rows that sort after this one, which has the columns of `orderBy`. */
  after?: Record<string, unknown>;
  /** Keeps only the first row, by `orderBy`, of each group that agrees in these columns. */
  firstPer?: Column[];
  limit?: number;
  /** Locks the rows, in order, until the run ends. */
  lock?: boolean;
}

/** Reads outputs of one table. If any is an aggregate, there is a row for each group that agrees in the others. */
export function select<O extends Output>(outputs: readonly O[], selection: Selection = {}): Row<O>[] {
  checkOptions("`select`", selection, ["where", "orderBy", "after", "firstPer", "limit", "lock"]);
  const { orderBy = [], after, firstPer, limit, lock = false } = selection;
  const { table } = outputs[0];
  const sorted = orderBy.map((order) => (order instanceof Column ? order : order.descending));
  const selected = outputs.map((output) => outputIn(table, output));
  const columns = host(read.select, {
    table,
    outputs: selected,
    filter: optionalWhere(table, selection),
    order: sorted.map((column, index) => ({ column: nameIn(table, column), descending: column !== orderBy[index] })),
    after: after ? sorted.map((column) => column.value(after[column.name])) : [],
    firstPer: namesIn(table, firstPer),
    limit: checkedLimit(limit),
    lock,
  });
  return toRows(outputs, columns);
}

/** An output named `count`: the number of rows. */
export function count(table: Table): Output<"count", bigint> {
  return { table: table[DECLARED].name, name: "count", kind: integer, output: { tag: "count" } };
}
