// Slips in the options and values that the SDK is given.

import {
  and, cron, databaseFunction, deadline, exists, Failure, fixedDelay, fixedRate, idempotency, insert, Instant, integer,
  open, outbox, outer, plugin, queue, remove, removeByKey, select, setting, state, table, text, timers, transition,
  transitionByKey, update, updateByKey,
} from "./sdk/index.ts";
import { item, tag } from "./tables.js";
import { untyped } from "./untyped.js";

const first = item.id.eq(1);
const keys = [{ id: 1 }];
const misnamed = untyped({ filter: item.id.eq(2) });
const set = { n: 0 };

export const argumentSlips = {
  "option-of-remove": () => remove(item, misnamed),
  "option-of-update": () => update(item, { ...misnamed, set }),
  "option-of-transition": () => transition(item.status, "NEW", "DONE", misnamed),
  "option-of-remove-by-key": () => removeByKey(item, keys, misnamed),
  "option-of-update-by-key": () => updateByKey(item, keys, { ...misnamed, set }),
  "option-of-transition-by-key": () => transitionByKey(item.status, "NEW", "DONE", keys, misnamed),
  "option-of-select": () => removeByKey(item, select([item.id], misnamed)),
  "option-of-insert": () => insert(item, [{ id: 8 }], misnamed),
  "option-of-deadline": () => deadline("d", item.n, { ...misnamed, columns: [item.id] }),
  "option-of-cron": () => cron("c", "0 9 * * *", misnamed),
  "option-of-fixed-rate": () => fixedRate("r", { days: 1 }, misnamed),
  "option-of-fixed-delay": () => fixedDelay("d", { days: 1 }, misnamed),
  "option-of-queue": () => queue("q", misnamed),
  "option-of-timers": () => timers("t", misnamed),
  "option-of-open": () => open("o", misnamed),
  "option-of-outbox": () => outbox("o", misnamed),
  "option-of-table": () => table("t", { ...misnamed, columns: {} }),
  "option-of-setting": () => setting("s", "", misnamed),
  "option-of-function": () => databaseFunction("f", { ...misnamed, takes: [] }),
  "option-of-plugin": () => plugin("p", { ...misnamed, triggers: [] }),
  "option-of-message": () => outbox("o").send([{ ...misnamed, url: "https://peer.example" }]),
  "option-of-timer": () => timers("t").set([{ ...misnamed, key: "k", at: Instant.now() }]),
  "option-of-swap": () => state.compareAndSwapAll([{ ...misnamed, key: "k" }]),

  "filter-for-options": () => remove(item, untyped(first)),
  "filter-for-keyed-options": () => removeByKey(item, keys, untyped(item.id.eq(2))),
  "where-undefined": () => remove(item, { where: untyped(undefined) }),
  "where-false": () => remove(item, { where: untyped(false) }),
  "where-column": () => remove(item, { where: untyped(item.n) }),
  "keyed-where-undefined": () => removeByKey(item, keys, { where: undefined }),
  "select-where-undefined": () => removeByKey(item, select([item.id], { where: undefined })),
  "and-undefined": () => remove(item, { where: and(first, untyped(undefined)) }),
  "outer-of-another-table": () => remove(item, { where: exists(tag.item_id.eq(outer(tag.item_id))) }),
  "limit-null": () => remove(item, { where: item.id.gt(0), limit: untyped(null) }),
  "limit-nan": () => remove(item, { where: item.id.gt(0), limit: Number.NaN }),
  "set-undefined": () => update(item, { where: first, set: { n: undefined } }),
  "column-in-text": () => update(item, { where: first, set: { label: `${item.label}!` } }),
  "one-of-text": () => remove(item, { where: item.label.oneOf(untyped("ab")) }),
  "claim-text": () => idempotency.claim(untyped("ab")),
  "insert-one-row": () => insert(item, untyped({ id: 8 })),
  "rows-without-returning": () => Array.from(untyped(remove(item, { where: first }))),

  "message-json-and-body": () => outbox("o").send([{ url: "https://peer.example", json: 1, body: "a" }]),
  "extra-argument": () => databaseFunction("f", { takes: [integer] }).callEach([[1], untyped([2, 3])]),
  "arguments-text": () => databaseFunction("f", { takes: [text] }).callEach(untyped(["ab"])),
  "aggregate-for-deadline": () => deadline("d", untyped(item.n.max()), { columns: [item.id] }),
  "offset-overflows": () => deadline("d", item.n, { columns: [item.id], offset: { days: -213_503_983 } }),

  "instant-before-date": () => untyped(Instant.now()) < new Date(),
  "date-in-zone": () => new Date().toLocaleString("en-GB", { timeZone: "Asia/Seoul" }),
  "day-in-zone": () => new Date().toLocaleDateString("en-GB", { timeZone: "Asia/Seoul" }),
  "instant-in-zone": () => untyped(Instant.now()).toLocaleString("en-GB", { timeZone: "Asia/Seoul" }),
  "date-for-duration": () => idempotency.claim(["k"], untyped(new Date())),
  "returned-failure"() {
    remove(item, { where: first });
    return Failure.dead("told to");
  },
};
