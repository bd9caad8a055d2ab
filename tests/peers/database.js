import { equal } from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import pg from "pg";
import { environment } from "./options.js";

async function onServer(statement) {
  const admin = new pg.Client(environment("DATABASE_URL"));
  await admin.connect();
  await admin.query(statement).finally(() => admin.end());
}

/** A new database with these schema files. `defer` takes what must be done to drop it. */
export async function scratchDatabase(defer, schemas = ["schema.sql"]) {
  const name = `tickhost_peers_${randomBytes(6).toString("hex")}`;
  const url = new URL(environment("DATABASE_URL"));
  url.pathname = `/${name}`;
  await onServer(`CREATE DATABASE ${name}`);
  defer(() => onServer(`DROP DATABASE ${name}`));
  const client = new pg.Client(url.href);
  await client.connect();
  defer(() => client.end());
  for (const file of schemas) await client.query(readFileSync(new URL(file, import.meta.url), "utf8"));

  const value = async (text) => (await client.query({ text, rowMode: "array" })).rows[0][0];
  return {
    url: url.href,
    value,
    query: (text, values) => client.query(text, values),

    /** Gives every timed run fresh statistics and the same distance to the next checkpoint. */
    async settle() {
      await client.query("VACUUM ANALYZE");
      await client.query("CHECKPOINT");
    },

    async verify(query, expected) {
      const actual = Number(await value(query));
      equal(actual, expected, `wrong end state: ${actual}, not ${expected}, from ${query}`);
    },
  };
}
