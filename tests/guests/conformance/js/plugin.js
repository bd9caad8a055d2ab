// The plugin that the conformance suite runs. docs/writing-an-sdk.md specifies it.

import { found, greeting, item, notes, operations, out, ripe, sample, token, totals, url, wake } from "./declared.js";
import { byOp, note } from "./operations.js";
import {
  boolean, cron, deadline, Failure, insert, integer, nullable, plugin, queue, select, shape, text, transition,
} from "./sdk/index.ts";

const copy = queue("copy", { payload: shape({ from: integer, to: integer }) }).batch((tasks) => {
  for (const { data } of tasks) {
    const found = select(Object.values(sample), { where: sample.id.eq(data.from) });
    insert(sample, found.map((row) => ({ ...row, id: data.to })));
  }
});

const sift = queue("sift", { payload: shape({ text, bad: nullable(boolean) }) }).batch((tasks) => {
  for (const { data } of tasks) note(data.text);
  const bad = tasks.find(({ data }) => data.bad);
  if (bad) throw bad.blame(Failure.permanent("bad"));
});

const get = queue("fetch", { callsHttp: true }).each(async () => {
  const answer = await fetch(url.require());
  note(`${answer.status} ${await answer.text()}`);
});

const due = deadline("due", sample.at, { columns: [sample.id], where: sample.flag.eq(true) }).batch((tasks) => {
  for (const { data } of tasks) note(`due ${data.id}`);
});

const { id, due_at, words } = ripe.columns;
const ripen = deadline("ripe", due_at, { columns: [id, words], base: "item" }).each(({ data }) => {
  transition(item.status, "NEW", "DONE", { where: item.id.eq(data.id) });
  note(`ripe ${data.id} ${data.words}`);
});

export const { describe, run } = plugin("conformance", {
  tables: [sample, item, notes],
  queries: [totals, found, ripe],
  settings: [greeting, url, token],
  triggers: [
    out,
    copy,
    sift,
    get,
    wake.each(({ key }) => note(`woke ${key}`)),
    cron("daily", "0 9 * * *", { zone: "Asia/Seoul" }).each(({ data }) => note(`daily ${data.date}`)),
    due,
    ripen,
    operations.each((task) => byOp[task.data.op](task.data, task)),
  ],
});
