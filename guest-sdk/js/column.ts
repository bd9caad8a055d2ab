// Columns, what they are compared with, and the rows that they make.

import type * as query from "tickhost:job/query@0.1.1";
import type * as read from "tickhost:job/read@0.1.1";
import type { Columns, Value } from "tickhost:job/types@0.1.1";
import { listOf } from "./arguments.ts";
import { within } from "./errors.ts";
import { and, Filter, not, or } from "./filter.ts";
import type { Instant } from "./instant.ts";
import { type Input, type Kind, nullable } from "./kinds.ts";
import type { Table } from "./table.ts";

/** Something that a query returns: the property `name` of each row. */
export interface Output<Name extends string = string, T = any> {
  readonly table: string;
  readonly name: Name;
  readonly kind: Kind<T>;
  readonly output: read.Output;
}

/** The row that these outputs make. */
export type Row<O extends Output> = { [One in O as One["name"]]: ReturnType<One["kind"]["parse"]> } & {};

/** What a column is compared with or set to: a value, another column of its row, `now`, `outer` or `each`. */
export type Operand<T> = Input<T> | Column<string, T> | Column<string, T | null> | Computed<Input<T>>;

class Computed<T> {
  declare readonly type?: T;
  constructor(
    readonly toHost: (column: Column) => query.Operand,
    /** `outer` is the table of an `outer` column, and `values` are those of `each`. */
    readonly parts: { outer?: string; values?: readonly unknown[] } = {},
  ) {}
}

/** The database's time. */
export const now = new Computed<Instant>(() => ({ tag: "now" }));

/** Inside `exists`: a column of the enclosing row. */
export const outer = <T>({ table, name }: Column<string, T>) =>
  new Computed<T & {}>(() => ({ tag: "outer", val: name }), { outer: table });

/** In a change by key: one value for each row. */
export const each = <T>(values: readonly T[]) =>
  new Computed<T>((column) => ({ tag: "each", val: values.map((value) => column.value(value)) }), { values });

/** Whether an operand is null, or is so for some row of `each`. */
export function hasNull(operand: unknown): boolean {
  return operand === null || (operand instanceof Computed && operand.parts.values?.includes(null) === true);
}

/** A column of a `table`, whose values are `T`. */
export class Column<Name extends string = string, T = any> implements Output<Name, T> {
  readonly output: read.Output;

  constructor(
    readonly owner: Table,
    readonly table: string,
    readonly name: Name,
    readonly kind: Kind<T>,
  ) {
    this.output = { tag: "column", val: name };
  }

  eq(to: Operand<T & {}>): Filter {
    return this.#compare("eq", to);
  }

  ne(to: Operand<T & {}>): Filter {
    return this.#compare("ne", to);
  }

  lt(than: Operand<T & {}>): Filter {
    return this.#compare("lt", than);
  }

  le(than: Operand<T & {}>): Filter {
    return this.#compare("le", than);
  }

  gt(than: Operand<T & {}>): Filter {
    return this.#compare("gt", than);
  }

  ge(than: Operand<T & {}>): Filter {
    return this.#compare("ge", than);
  }

  /** Like `ne`, but null differs from every value, and not from null: SQL's `is distinct from`. */
  differsFrom(other: Operand<T> | Column<string, T & {}>): Filter {
    if (other === null) return not(this.isNull());
    const unequal = this.#compare("ne", other);
    // The host cannot test an `outer` column for null.
    if (unequal.traits.outer) throw new TypeError("`differsFrom` cannot take an `outer` column: use `ne` and `isNull`");
    if (!(other instanceof Column)) return or(this.isNull(), unequal);
    const nullOrUnequal = or(this.isNull(), other.isNull(), unequal);
    const bothAreNull = and(this.isNull(), other.isNull());
    return and(nullOrUnequal, not(bothAreNull));
  }

  oneOf(values: Iterable<Input<T>> & object): Filter {
    const given = listOf<unknown>("`oneOf`", values);
    if (given.includes(null)) throw this.#comparedWithNull();
    const val = { column: this.name, values: given.map((value) => this.value(value)) };
    return new Filter(this.table, [{ tag: "one-of", val }], { never: !given.length });
  }

  isNull(): Filter {
    return new Filter(this.table, [{ tag: "is-null", val: this.name }]);
  }

  /** In `orderBy`: sorts by this column, the greatest first. Nulls sort last in both directions. */
  descending(): { descending: Column } {
    return { descending: this };
  }

  /** An output named `sum_COLUMN`. Like `min` and `max`, it leaves out nulls, and is null if nothing is left. */
  sum() {
    return this.#aggregate("sum");
  }

  min() {
    return this.#aggregate("min");
  }

  max() {
    return this.#aggregate("max");
  }

  /** Refuses to use a column as a value: `seat.name + "!"` would otherwise be the text `[object Object]!`. */
  [Symbol.toPrimitive](): never {
    throw new TypeError(`${this.table}.${this.name} is a column, not a value: read a row's value with \`select\``);
  }

  /** @internal */
  value(value: unknown): Value {
    return within(`${this.table}.${this.name}`, () => this.kind.toHost(value));
  }

  /** @internal */
  operand(operand: unknown): query.Operand {
    if (operand instanceof Column) return { tag: "column", val: nameIn(this.table, operand) };
    return operand instanceof Computed ? operand.toHost(this) : { tag: "value", val: this.value(operand) };
  }

  #compare(comparator: query.Comparator, operand: unknown): Filter {
    if (hasNull(operand)) throw this.#comparedWithNull();
    if (operand === this) throw new TypeError(`${this.table}.${this.name} is compared with itself`);
    const val = { column: this.name, comparator, operand: this.operand(operand) };
    const outer = operand instanceof Computed ? operand.parts.outer : undefined;
    return new Filter(this.table, [{ tag: "compare", val }], { outer });
  }

  #comparedWithNull(): TypeError {
    const advice = "for SQL's `is null`, use `isNull()`";
    return new TypeError(`${this.table}.${this.name} is compared with null, which matches no row: ${advice}`);
  }

  #aggregate<Tag extends "sum" | "min" | "max">(tag: Tag): Output<`${Tag}_${Name}`, T | null> {
    const { table, name, kind } = this;
    return { table, name: `${tag}_${name}`, kind: nullable(kind), output: { tag, val: name } };
  }
}

/** What the host is asked to select. Refuses an output of another table. */
export function outputIn(table: string, column: Output): read.Output {
  if (column.table !== table) throw new TypeError(`${column.table}.${column.name} is not a column of ${table}`);
  return column.output;
}

/** The bare name of a plain column of `table`. An aggregate's name, such as `max_at`, could mean another column. */
export function nameIn(table: string, column: Output): string {
  const { tag } = outputIn(table, column);
  if (tag !== "column") throw new TypeError(`the aggregate ${table}.${column.name} can only be selected`);
  return column.name;
}

export const namesIn = (table: string, columns: readonly Output[] = []) => columns.map((one) => nameIn(table, one));

/** The host's form of these columns of these rows. */
export function toSeries(columns: readonly Column[], rows: readonly any[]) {
  return columns.map((column) => {
    const values = rows.map((row) => column.value(row[column.name]));
    return { column: column.name, values };
  });
}

export function toRow<O extends Output>(outputs: readonly O[], valueAt: (index: number) => Value): Row<O> {
  const row: any = {};
  outputs.forEach(({ table, name, kind }, index) => {
    row[name] = within(`${table}.${name}`, () => kind.fromHost(valueAt(index)));
  });
  return row;
}

export function toRows<O extends Output>(outputs: readonly O[] = [], columns: Columns): Row<O>[] {
  const firstColumn = columns[0] ?? [];
  return firstColumn.map((_, row) => toRow(outputs, (index) => columns[index][row]));
}
