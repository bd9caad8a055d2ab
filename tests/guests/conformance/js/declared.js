// The tables, settings and triggers that the handlers use.

import {
  boolean, bytes, date, decimal, float, instant, integer, json, nullable, outbox, query, queue, setting, table,
  text, timers, uuid,
} from "./sdk/index.ts";

const columns = {
  id: integer,
  flag: nullable(boolean),
  whole: nullable(integer),
  ratio: nullable(float),
  exact: nullable(decimal),
  words: nullable(text),
  bytes: nullable(bytes),
  token: nullable(uuid),
  doc: nullable(json),
  day: nullable(date),
  at: nullable(instant),
};
const names = /** @type {(keyof typeof columns)[]} */ (Object.keys(columns));

export const sample = table("sample", { columns, key: ["id"], read: names, insert: names });

export const item = table("item", {
  columns: { id: integer, n: nullable(integer), version: nullable(integer), status: text },
  key: ["id"],
  read: ["n", "version"],
  insert: ["id", "n", "version"],
  update: ["n", "version"],
  delete: true,
  machines: { status: { edges: [["NEW", "DONE"]] } },
});

export const notes = table("note", { columns: { words: text }, insert: ["words"] });

export const totals = query("totals", {
  sql: `SELECT status, count(*) AS items, sum(n) AS total FROM item
        WHERE id IN (:ids) AND status <> :except GROUP BY status ORDER BY status`,
  parameters: { ids: [integer], except: text },
  columns: { status: text, items: integer, total: nullable(integer) },
});

export const found = query("found", {
  sql: "SELECT * FROM sample WHERE token = :token AND at <= :at",
  parameters: { token: uuid, at: instant },
  columns: { id: integer, token: uuid, at: instant, flag: nullable(boolean) },
});

export const ripe = query("ripe", {
  sql: "SELECT i.id, s.at AS due_at, s.words FROM item i JOIN sample s ON s.whole = i.id WHERE i.status = 'NEW'",
  columns: { id: integer, due_at: instant, words: text },
});

export const greeting = setting("greeting", "What `greet` notes", { default: "hello" });
export const url = setting("url", "Where requests and messages go", { url: true });
export const token = setting("token", "The bearer token of messages", { secret: true });

export const out = outbox("out");
export const wake = timers("wake");
export const operations = queue("do", { orderKey: "/key", attempts: 3 });
