// The tables, settings and triggers that the handlers use.

import {
  boolean, bytes, date, decimal, float, instant, integer, json, nullable, outbox, queue, setting, table, text,
  timers, uuid,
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

export const greeting = setting("greeting", "What `greet` notes", { default: "hello" });
export const url = setting("url", "Where requests and messages go", { url: true });
export const token = setting("token", "The bearer token of messages", { secret: true });

export const out = outbox("out");
export const wake = timers("wake");
export const operations = queue("do", { orderKey: "/key", attempts: 3 });
