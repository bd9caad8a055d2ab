// What the queue `do` does for each `op`.

import { found, greeting, item, notes, operations, out, token, totals, url, wake } from "./declared.js";
import {
  add, allRows, and, Failure, HostError, idempotency, insert, not, or, remove, report, select, state, transition,
  transitionByKey, update, updateByKey, upsertIfNewer,
} from "./sdk/index.ts";

/** @param {unknown} words */
export const note = (words) => insert(notes, [{ words: String(words) }]);

/** @param {import("./sdk/index.ts").Filter} where */
const idsOf = (where) => select([item.id], { where, orderBy: [item.id] }).map(({ id }) => id).join(",");

const TOLD = "told to";

/** @type {Record<string, () => Error>} */
const failures = {
  retry: () => Failure.retry(TOLD, { seconds: 60 }),
  snooze: () => Failure.snooze(TOLD, { seconds: 60 }),
  dead: () => Failure.dead(TOLD),
  permanent: () => Failure.permanent(TOLD),
  trap: () => new Error(TOLD),
};

/** @type {Record<string, (event: any, task: import("./sdk/index.ts").Task<unknown>) => unknown>} */
export const byOp = {
  note: ({ text }) => note(text),
  describe: (_, task) => note(`${task.key} ${task.attempt} ${task.scheduledAt.micros}`),
  add({ id, by, below }) {
    const [changed] = updateByKey(item, [{ id }], { where: item.n.lt(below), set: { n: add(by) } });
    note(changed);
  },
  finish: ({ id }) => transitionByKey(item.status, "NEW", "DONE", [{ id }]),
  upsert: ({ id, n, version }) => note(upsertIfNewer(item, [{ id, n, version }], item.version)[0]),
  purge: ({ below }) => note(remove(item, { where: item.n.lt(below), returning: [item.id] }).length),
  pick() {
    const where = and(item.status.ne("DONE"), or(item.n.isNull(), item.n.ge(10)));
    const picked = select([item.id], { where, orderBy: [item.id.descending()], limit: 2 });
    note(picked.map(({ id }) => id).join(","));
  },
  drain({ below }) {
    for (;;) {
      const { count } = remove(item, { where: item.n.lt(below), limit: 2 });
      if (!count) return;
      note(count);
    }
  },
  tally({ id }) {
    const inserted = insert(item, [{ id }, { id: id + 1 }, { id: id + 2 }], { ignoreConflicts: true });
    const updated = update(item, { where: item.id.eq(id), set: { n: 1 } });
    updateByKey(item, [{ id }], { set: { n: 2 } });
    const moved = transition(item.status, "NEW", "DONE", { where: item.id.ge(id), returning: [item.id] });
    note(`${inserted.count} ${updated.length} ${moved.count}`);
  },
  differ({ n = null }) {
    const fromColumn = item.n.differsFrom(item.version);
    note([item.n.differsFrom(n), fromColumn, not(fromColumn)].map(idsOf).join(" / "));
  },
  reset: () => note(update(item, { where: allRows, set: { n: 0 } }).count),
  totals({ id, ids, text }) {
    insert(item, [{ id }]);
    for (const row of totals.fetch({ ids, except: text })) note(`${row.status} ${row.items} ${row.total ?? "none"}`);
  },
  find({ text }, task) {
    for (const row of found.fetch({ token: text, at: task.scheduledAt })) {
      note(`${row.id} ${row.token} ${row.at.micros} ${row.flag === true}`);
    }
  },
  clash({ id }) {
    try {
      insert(item, [{ id }]);
    } catch (error) {
      throw error instanceof HostError && error.constraint === "unique" ? Failure.permanent("unique") : error;
    }
  },
  once: ({ text }) => idempotency.firstTime(text) && note(text),
  count() {
    const before = state.get("n");
    const after = String(BigInt(before ?? 0) + 1n);
    if (!state.compareAndSwap("n", before, after)) throw Failure.retry("another run counted first");
    note(after);
  },
  later: ({ text, seconds }, task) => wake.set([{ key: text, at: task.scheduledAt.plus({ seconds }) }]),
  forward: ({ text }) => operations.enqueue([{ key: "forwarded", op: "note", text }]),
  post({ text }) {
    out.send([{ url, headers: { authorization: ["Bearer ", token], "content-type": "text/plain" }, body: text }]);
  },
  greet: () => note(greeting.require()),
  log: ({ text }) => report.info(text),
  fail({ outcome }) {
    note("never");
    throw failures[outcome]();
  },
};
