// Checks arguments whose mistakes JavaScript would pass over. The type check misses those that are `any` or spread.

/** Refuses all but a plain object that has only these names. `what` names the call or declaration. */
export function checkOptions(what: string, options: unknown, names: readonly string[]): void {
  if (!isPlain(options)) throw new TypeError(`${what} takes an object of options: { ${names.join(", ")} }`);
  for (const name in options) {
    if (!names.includes(name)) throw new TypeError(`${what} has no option \`${name}\`: it has ${names.join(", ")}`);
  }
}

/** Whether this is an object such as `{ … }` makes, and so no filter, array or `Date`. */
export function isPlain(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Refuses one item in place of many. A string would be taken letter by letter, and an object for no items. */
export function listOf<T>(what: string, items: Iterable<T>): T[] {
  if (Array.isArray(items)) return items;
  if (typeof items === "object" && items?.[Symbol.iterator]) return Array.from(items);
  throw new TypeError(`${what} takes a list: put a single item in [ ]`);
}

/**
 * Refuses a limit that is not an unsigned 32-bit integer. The bindings would round a fraction, wrap a negative number,
 * and take null for no limit.
 */
export function checkedLimit(limit: number | undefined): number | undefined {
  if (limit === undefined || limit >>> 0 === limit) return limit;
  throw new RangeError(`\`limit\` must be a whole number that is not negative, not ${limit}`);
}
