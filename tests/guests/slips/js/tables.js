// The tables of ../schema.sql.

import { integer, nullable, table, text } from "./sdk/index.ts";

export const item = table("item", {
  columns: { id: integer, n: nullable(integer), other: nullable(integer), label: text, status: text },
  key: ["id"],
  read: ["n", "other", "label"],
  insert: ["id"],
  update: ["n", "label"],
  delete: true,
  machines: { status: { edges: [["NEW", "DONE"]] } },
});

export const tag = table("tag", { columns: { item_id: integer }, read: ["item_id"] });
