// What the server does with a workload's statements and no job queue, measured with pgbench.
import { execFileSync } from "node:child_process";
import { scratchDatabase } from "./database.js";
import { closeAuction, expireHolds } from "./workloads.js";

// Each client walks its own range of ids: `:id` advances by `step` every time this runs.
const advance = (step) => `\\set n :n + ${step}\n\\set id :client_id * :share + :n\n`;
const update = `${advance(1)}${closeAuction.replace("$1", ":id")};\n`;
const hundred = `BEGIN;\n${update.repeat(100)}COMMIT;\n`;
const thousand = "ARRAY(SELECT generate_series(:id::bigint - 999, :id::bigint))";
const setBased = `${advance(1000)}${expireHolds.replace("$1::bigint[]", thousand)};\n`;

// `OFFSET 0` keeps the test for other holds to one index probe a seat. Unlike the plugin, this does not
// lock the seats first, which is faster, and safe only because no seat has two holds here.
const overdue = `BEGIN;
WITH expired AS (
  UPDATE hold SET status = 'EXPIRED' WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM hold WHERE status = 'ACTIVE' AND expires_at <= now()
    ORDER BY expires_at LIMIT 1000 FOR UPDATE SKIP LOCKED
  )) RETURNING seat_id
) SELECT array_agg(seat_id) AS seats FROM expired \\gset
UPDATE seat SET status = 'AVAILABLE' WHERE id = ANY(:seats::bigint[]) AND status = 'HELD'
  AND NOT EXISTS (SELECT FROM hold WHERE seat_id = seat.id AND status = 'ACTIVE' OFFSET 0);
COMMIT;
`;

// `rows` is the number of rows per transaction.
const scripts = {
  sequential: { rows: 100, clients: 4, input: hundred },
  pipelined: { rows: 100, clients: 2, input: `\\startpipeline\n${hundred}\\endpipeline\n` },
  "set-based": { rows: 1000, clients: 4, input: setBased },
  overdue: { rows: 1000, clients: 4, input: overdue },
};

export async function sqlAlone(defer, { count, schemas, seed, done }, script) {
  const { rows, input, clients: most } = scripts[script];
  const clients = Math.min(most, count / rows);
  const transactions = Math.floor(count / rows / clients);
  const share = transactions * rows;

  const db = await scratchDatabase(defer, schemas);
  await db.query(seed, [count]);
  await db.settle();
  const flags = `-n -M prepared -f - -c ${clients} -t ${transactions} -D n=0 -D share=${share}`.split(" ");
  const output = execFileSync(process.env.PGBENCH ?? "pgbench", [...flags, db.url], { input, encoding: "utf8" });
  await db.verify(done, share * clients);
  return { perSecond: output.match(/^tps = ([\d.]+)/m)[1] * rows };
}
