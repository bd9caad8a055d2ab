// Instants and durations, to the microsecond.

import { isPlain } from "./arguments.ts";

const MICROS = { days: 864e8, hours: 36e8, minutes: 6e7, seconds: 1e6, milliseconds: 1e3, microseconds: 1 };
const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)$/;

/** A length of time, such as `{ minutes: 1, seconds: 30 }`. A day is 24 hours. */
export type Duration = { [Unit in keyof typeof MICROS]?: number | bigint };

/** A point in time. `Date` is not used, because it keeps only milliseconds. */
export class Instant {
  /** @param micros Microseconds since 1970-01-01T00:00:00Z. Compare instants by it. */
  constructor(readonly micros: bigint) {}

  /** The database's time. */
  static now(): Instant {
    return Instant.from(new Date());
  }

  /** Takes a `Date`, or text such as `2027-03-01T09:00:00.000001+01:00`. */
  static from(time: Date | string): Instant {
    if (time instanceof Date) return new Instant(BigInt(time.getTime()) * 1000n);
    const [, day, clock, fraction = "", offset] = RFC_3339.exec(time) ?? [];
    const millis = Date.parse(`${day}T${clock}${offset}`);
    if (!isDate(day) || Number.isNaN(millis)) throw new RangeError(`"${time}" is not an RFC 3339 time`);
    const fractionMicros = BigInt(fraction.padEnd(6, "0").slice(0, 6));
    return new Instant(BigInt(millis) * 1000n + fractionMicros);
  }

  /** The instant that is `duration` later, or earlier if the duration is negative. */
  plus(duration: Duration): Instant {
    return new Instant(this.micros + signedMicros(duration));
  }

  /** Rounds down to the millisecond. */
  toDate(): Date {
    const millis = (this.micros - this.#belowMillis()) / 1000n;
    return new Date(Number(millis));
  }

  /** RFC 3339 in UTC, with six digits after the point. */
  toString(): string {
    const lastDigits = String(this.#belowMillis()).padStart(3, "0");
    return this.toDate().toISOString().replace("Z", `${lastDigits}Z`);
  }

  toJSON(): string {
    return this.toString();
  }

  /**
   * Refuses to convert an instant to a number. Otherwise `<` would take an instant for text and a `Date` for a number,
   * and find neither before the other.
   */
  [Symbol.toPrimitive](hint: string): string {
    if (hint !== "number") return this.toString();
    throw new TypeError("an Instant is not a number: compare `micros`, after `Instant.from(date)` for a Date");
  }

  toLocaleString(...ignored: never[]): string {
    refuseLocale("toLocaleString", ignored);
    return this.toString();
  }

  #belowMillis(): bigint {
    return ((this.micros % 1000n) + 1000n) % 1000n;
  }
}

/** Refuses a locale or options for a time's `toLocale…` methods. The engine has no `Intl`, and would ignore them. */
export function refuseLocale(method: string, args: unknown[]): void {
  if (args.every((given) => given === undefined)) return;
  throw new TypeError(`\`${method}\` would ignore its locale and zone: use \`new Zone(name).local(instant)\``);
}

export function signedMicros(duration: Duration): bigint {
  if (!isPlain(duration)) throw new TypeError(`${duration} is not a duration, such as { seconds: 30 }`);
  let total = 0n;
  for (const [unit, amount = 0] of Object.entries(duration)) {
    const size = MICROS[unit as keyof Duration];
    if (!size) throw new TypeError(`a duration has no "${unit}": use ${Object.keys(MICROS).join(", ")}`);
    total += typeof amount === "bigint" ? amount * BigInt(size) : BigInt(Math.round(amount * size));
  }
  // The bindings would wrap it, perhaps to a short duration or to one of the other sign.
  if (BigInt.asIntN(64, total) !== total) throw new RangeError("this duration is too long");
  return total;
}

export function micros(duration: Duration): bigint {
  const total = signedMicros(duration);
  if (total < 0n) throw new RangeError("this duration cannot be negative");
  return total;
}

export const optionalMicros = (duration?: Duration) => (duration === undefined ? undefined : micros(duration));

export const dateOfDays = (days: number) => new Date(days * 864e5).toISOString().slice(0, 10);

export const daysOfDate = (date: string) => Date.parse(date) / 864e5;

/** Whether this is a day of the calendar, as `2027-03-01`. `Date` would take February 30 for a day in March. */
export function isDate(date: unknown): date is string {
  if (typeof date !== "string") return false;
  const days = daysOfDate(date);
  return Number.isInteger(days) && dateOfDays(days) === date;
}
