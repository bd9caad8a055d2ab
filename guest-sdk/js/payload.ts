// Checks a payload, and gives it its type.

import { within } from "./errors.ts";
import type { Parser } from "./kinds.ts";

/** An object with these fields, such as `shape({ id: integer, note: nullable(text) })`. Others are left out. */
export function shape<T extends object>(fields: { [Name in keyof T]: Parser<T[Name]> }): Parser<T> {
  const parsers = Object.entries<Parser<unknown>>(fields);
  return {
    parse(value: any) {
      if (typeof value !== "object" || value === null) throw new TypeError(`${value} is not an object`);
      const entries = parsers.map(([name, field]) => [name, within(name, () => field.parse(value[name]))]);
      return Object.fromEntries(entries) as T;
    },
  };
}

/** An array of these. */
export function list<T>(item: Parser<T>): Parser<T[]> {
  return {
    parse(value) {
      if (!Array.isArray(value)) throw new TypeError(`${value} is not an array`);
      return value.map((element, index) => within(index, () => item.parse(element)));
    },
  };
}
