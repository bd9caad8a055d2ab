// What columns and the fields of payloads hold, and how each kind crosses to the host.

import type * as manifest from "tickhost:job/manifest@0.1.1";
import type { Value } from "tickhost:job/types@0.1.1";
import { dateOfDays, daysOfDate, Instant, isDate } from "./instant.ts";
import { parseJson, stringifyJson } from "./json.ts";

/** Returns a value as a `T`, or throws if it is not one. A Zod schema is a parser too. */
export interface Parser<T> {
  parse(value: unknown): T;
}

/** A type of column. */
export interface Kind<T> extends Parser<T> {
  name: manifest.Kind;
  toHost(value: unknown): Value;
  fromHost(value: Value): T;
}

/** What may be given for a `T`: a whole number also stands for a bigint. */
export type Input<T> = T extends bigint ? bigint | number : T;

/**
 * Defines a kind. `convert` returns undefined for a value that does not fit. `write` and `read` map to and from the
 * host's form.
 */
function kind<T>(
  name: manifest.Kind,
  convert: (value: any) => T | undefined,
  write = (value: T): unknown => value,
  read = (val: any, _tag: Value["tag"]): unknown => val,
): Kind<T> {
  function parse(value: unknown): T {
    const converted = convert(value);
    if (converted !== undefined) return converted;
    const advice = value === null ? ": use `nullable`" : "";
    throw new TypeError(`${stringifyJson(value)} does not fit ${name}${advice}`);
  }
  return {
    name,
    parse,
    toHost: (value) => ({ tag: name, val: write(parse(value)) }) as Value,
    fromHost: (value) => parse(value.tag === "null" ? null : read(value.val, value.tag)),
  };
}

const ofType = (type: string) => (value: any) => (typeof value === type ? value : undefined);
const matching = (form: RegExp) => (value: any) => (typeof value === "string" && form.test(value) ? value : undefined);

function toInteger(value: any): bigint | undefined {
  if (Number.isSafeInteger(value)) return BigInt(value);
  return typeof value === "bigint" && BigInt.asIntN(64, value) === value ? value : undefined;
}

/** Accepts a `Uint8Array` of any realm. The bindings have a realm of their own, so their arrays fail `instanceof`. */
function toBytes(value: any): Uint8Array | undefined {
  if (value?.[Symbol.toStringTag] !== "Uint8Array") return undefined;
  return value instanceof Uint8Array ? value : new Uint8Array(value);
}

function toInstant(value: unknown): Instant | undefined {
  if (typeof value === "string" || value instanceof Date) return Instant.from(value);
  return value instanceof Instant ? value : undefined;
}

function readInteger(val: any, tag: Value["tag"]): unknown {
  const isWholeDecimal = tag === "decimal" && /^-?\d+(\.0*)?$/.test(val);
  return isWholeDecimal ? BigInt(val.split(".")[0]) : val;
}

const toDate = (value: unknown) => (isDate(value) ? value : undefined);
const readDate = (val: any, tag: Value["tag"]) => (tag === "date" ? dateOfDays(val) : val);
const readInstant = (val: any, tag: Value["tag"]) => (tag === "instant" ? new Instant(val) : val);

export const boolean = kind<boolean>("boolean", ofType("boolean"));

/** 64 bits, as a bigint. It also suits a `numeric` column whose values are whole. */
export const integer = kind<bigint>("integer", toInteger, undefined, readInteger);

export const float = kind<number>("float", (value) =>
  typeof value === "bigint" ? Number(value) : ofType("number")(value),
);

/** Digits in a string, such as `"-12.50"`. A number is refused, because it may have lost some. */
export const decimal = kind<string>("decimal", matching(/^[+-]?\d*\.?\d+$/), undefined, String);

/** A string. It also suits an enum's label, and the text form of any type that has no kind here. */
export const text = kind<string>("text", ofType("string"));

export const bytes = kind<Uint8Array>("bytes", toBytes);

/** Hyphenated hexadecimal. */
export const uuid = kind<string>("uuid", matching(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i));

/** A document, read by `parseJson`. */
export const json = kind<any>("json", (value) => value, stringifyJson, parseJson);

/** A document as text, which keeps every digit, and tells JSON's `null` from SQL's. */
export const jsonText = kind<string>("json", ofType("string"));

/** A string such as `"2027-03-01"`. */
export const date = kind<string>("date", toDate, daysOfDate, readDate);

/** An `Instant`. In a payload it is RFC 3339 text. */
export const instant = kind<Instant>("instant", toInstant, (at) => at.micros, readInstant);

/** A column that may be null, or a payload's field that may be null or missing. */
export function nullable<T>(inner: Kind<T>): Kind<T | null>;
export function nullable<T>(inner: Parser<T>): Parser<T | null>;
export function nullable(inner: any): Kind<unknown> {
  return {
    name: inner.name,
    parse: (value) => (value === null || value === undefined ? null : inner.parse(value)),
    toHost: (value) => (value === null ? { tag: "null" } : inner.toHost(value)),
    fromHost: (value) => (value.tag === "null" ? null : inner.fromHost(value)),
  };
}
