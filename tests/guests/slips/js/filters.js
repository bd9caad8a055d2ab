// The slips that every SDK is tested for.

import {
  add, allRows, and, each, exists, not, or, outer, remove, removeByKey, select, transition, update, updateByKey,
} from "./sdk/index.ts";
import { item, tag } from "./tables.js";
import { untyped } from "./untyped.js";

/** @param {import("./sdk/index.ts").Filter} where */
const removeWhere = (where) => remove(item, { where });

export const filterSlips = {
  "delete-unfiltered": () => remove(item, untyped({})),
  "update-unfiltered": () => update(item, untyped({ set: { n: 0 } })),
  "transition-unfiltered": () => untyped(transition)(item.status, "NEW", "DONE"),
  "limit-unfiltered": () => remove(item, untyped({ limit: 1 })),
  "no-conditions": () => removeWhere(and()),
  "not-in-nothing": () => removeWhere(not(item.id.oneOf([]))),
  "or-not-in-nothing": () => removeWhere(or(item.id.eq(1), not(item.id.oneOf([])))),
  "exists-without-outer": () => removeWhere(exists(tag.item_id.eq(1))),
  "compared-with-itself": () => removeWhere(item.id.eq(item.id)),
  "eq-null": () => removeWhere(item.n.eq(untyped(null))),
  "ne-null": () => select([item.id], { where: item.n.ne(untyped(null)) }),
  "one-of-null": () => removeWhere(item.n.oneOf([1, null])),
  "each-null": () => removeByKey(item, [{ id: 3 }], { where: item.n.eq(each([untyped(null)])) }),
  "add-null": () => update(item, { where: item.id.eq(1), set: { n: add(null) } }),
  "add-each-null": () => updateByKey(item, [{ id: 1 }], { set: { n: add(each([null])) } }),

  // These are no slips, but look like some.
  "two-filters": () => removeWhere(and(item.id.ge(2), item.id.le(2))),
  "in-nothing": () => removeWhere(item.id.oneOf([])),
  "narrowed-not-in-nothing": () => removeWhere(and(item.id.eq(4), not(item.id.oneOf([])))),
  "exists-with-outer": () => removeWhere(exists(tag.item_id.eq(outer(item.id)))),
  "columns-differ": () => removeWhere(item.n.differsFrom(item.other)),
  "all-rows": () => removeWhere(and(allRows, not(item.id.oneOf([])))),
};
