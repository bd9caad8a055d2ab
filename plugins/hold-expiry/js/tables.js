// The application's names, and what the plugin needs of its tables.

import { instant, integer, table, text } from "./sdk/index.ts";

export const ACTIVE = "ACTIVE";
export const EXPIRED = "EXPIRED";

export const hold = table("hold", {
  columns: { id: integer, seat_id: integer, expires_at: instant, status: text },
  key: ["id"],
  read: ["seat_id", "expires_at"],
  machines: { status: { edges: [[ACTIVE, EXPIRED]] } },
});

export const HELD = "HELD";
export const AVAILABLE = "AVAILABLE";

export const seat = table("seat", {
  columns: { id: integer, status: text },
  key: ["id"],
  machines: { status: { edges: [[HELD, AVAILABLE]] } },
});
