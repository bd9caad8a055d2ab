// Local times, by the host's zone rules. The engine has no `Intl`.

import * as time from "tickhost:job/time@0.1.1";
import { host } from "./errors.ts";
import { Instant } from "./instant.ts";

/** When a zone's clocks show a local time. If they jump over it, `at` is the jump. */
type Resolved = { shown: "once" | "skipped"; at: Instant } | { shown: "twice"; at: Instant; again: Instant };

export class Zone {
  /** @param name An IANA name, such as `Europe/Paris`. */
  constructor(readonly name: string) {}

  /** Seconds to add to UTC for the zone's local time at an instant. */
  offset(at: Instant): number {
    return host(time.offset, this.name, since1970(at));
  }

  /** What the zone's clocks show at an instant, such as `2027-03-01T09:00:00.000000`. */
  local(at: Instant): string {
    const shifted = at.plus({ seconds: this.offset(at) });
    // The text ends in `Z`, which a local time must not have.
    return shifted.toString().slice(0, -1);
  }

  /** When the zone's clocks show a local time, such as `2027-03-01T09:00:00`. */
  resolve(local: string): Resolved {
    const localMicros = since1970(Instant.from(`${local}Z`));
    const { tag, val } = host(time.resolve, this.name, localMicros);
    if (tag === "twice") return { shown: tag, at: new Instant(val[0]), again: new Instant(val[1]) };
    return { shown: tag, at: new Instant(val) };
  }

  /** The first instant of a date, also where the clocks skip or repeat midnight. */
  startOf(date: string): Instant {
    return this.resolve(`${date}T00:00:00`).at;
  }
}

/**
 * An instant's microseconds, which must not be negative: ComponentizeJS 0.23 traps, with no message, on a negative
 * 64-bit argument that is not inside a list or record.
 */
function since1970({ micros }: Instant): bigint {
  if (micros < 0n) throw new RangeError("a zone cannot convert times before 1970");
  return micros;
}
