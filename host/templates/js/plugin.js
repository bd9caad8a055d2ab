// Expires each open coupon when its `valid_until` arrives.

import { deadline, instant, integer, plugin, table, text, transition } from "./sdk/index.ts";

const coupon = table("coupon", {
  columns: { id: integer, status: text, valid_until: instant },
  key: ["id"],
  read: ["valid_until"],
  machines: { status: { edges: [["OPEN", "EXPIRED"]] } },
});

const runOut = deadline("expire", coupon.valid_until, { columns: [coupon.id], where: coupon.status.eq("OPEN") });

export const { describe, run } = plugin("my-plugin", {
  tables: [coupon],
  triggers: [
    runOut.batch((coupons) => {
      const ids = coupons.map(({ data }) => data.id);
      transition(coupon.status, "OPEN", "EXPIRED", { where: coupon.id.oneOf(ids) });
    }),
  ],
});
