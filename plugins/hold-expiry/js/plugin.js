// Expires seat holds and frees their seats, together or not at all.

import { and, deadline, exists, fixedDelay, not, now, outer, plugin, select, transition } from "./sdk/index.ts";
import { ACTIVE, AVAILABLE, EXPIRED, HELD, hold, seat } from "./tables.js";

/** The most holds that one sweep expires. */
const SWEEP_LIMIT = 10_000;

const active = hold.status.eq(ACTIVE);
const runOut = hold.expires_at.le(now);

export const { describe, run } = plugin("hold-expiry", {
  tables: [hold, seat],
  triggers: [
    deadline("expire", hold.expires_at, { columns: [hold.id], where: active, batchSize: 1000 }).batch((holds) => {
      const ids = holds.map(({ data }) => data.id);
      expire({ where: and(runOut, hold.id.oneOf(ids)) });
    }),
    fixedDelay("sweep", { seconds: 30 }).each(() => expire({ where: runOut, limit: SWEEP_LIMIT })),
  ],
});

/** @param {{ where: import("./sdk/index.ts").Filter, limit?: number }} holds */
function expire(holds) {
  const expired = transition(hold.status, ACTIVE, EXPIRED, { ...holds, returning: [hold.seat_id] });
  const seats = seat.id.oneOf(expired.map((row) => row.seat_id));

  // Without the lock, two runs that expire two holds of one seat would each see the other's
  // hold as active, and the seat would stay held for ever.
  select([seat.id], { where: seats, orderBy: [seat.id], lock: true });
  const stillHeld = exists(and(hold.seat_id.eq(outer(seat.id)), active));
  transition(seat.status, HELD, AVAILABLE, { where: and(seats, not(stillHeld)) });
}
