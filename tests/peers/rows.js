// What is compared, and the goals. A row's `entries` are measurements: one system, in one setting, on one workload.
import { drain, enqueue, idle, lateness } from "./measures.js";
import { options } from "./options.js";
import { openPeer } from "./peers/system.js";
import { polling, profiles } from "./settings.js";
import { sqlAlone } from "./sql-alone.js";
import { openTickhost } from "./tickhost/system.js";
import { workloads } from "./workloads.js";

const WITH_TABLES = ["hold-expiry", "auction-close", "daily-settlement", "inventory-sync"];
const SHIPPED = {
  plugins: [...WITH_TABLES, "call-app"],
  schemas: WITH_TABLES.map((plugin) => `../../plugins/${plugin}/schema/postgres.sql`),
  trigger: "expire",
};

/** The count is in whole thousands, which packs and SQL's transactions need. */
function scaled(name) {
  return { ...workloads[name], name, count: Math.ceil((workloads[name].count * options.scale) / 1000) * 1000 };
}

const known = new Map();

/** Rows that ask for the same measurement share it. */
function entry(name, system, profile, measure) {
  const label = `${name}, ${system} (${profile})`;
  if (!known.has(label)) {
    known.set(label, { label, system, profile, samples: [], measure: (defer) => measure(defer, scaled(name)) });
  }
  return known.get(label);
}

const queue =
  (method, open, ...how) =>
  (defer, workload) =>
    method(() => open(defer, workload, ...how), workload);

const peers = (method, name, byPeer) =>
  Object.entries(byPeer).flatMap(([peer, named]) =>
    Object.entries(named).map(([profile, settings]) =>
      entry(name, peer, profile, queue(method, openPeer, peer, settings)),
    ),
  );

const tickhost = (method, name, how, profile = how.trigger) =>
  entry(name, "tickhost", profile, queue(method, openTickhost, how));

const sql = (name, script) => entry(name, "sql", script, (defer, workload) => sqlAlone(defer, workload, script));

function drained(row, goal, { workload = row, script, pack } = {}) {
  const alone = script ? [sql(workload, script)] : [];
  const ours = tickhost(drain, workload, { trigger: row, pack });
  return { goal, entries: [...peers(drain, workload, profiles[row]), ...alone, ours] };
}

function enqueued(row, goal) {
  return { goal, entries: [...peers(enqueue, row, profiles[row]), tickhost(enqueue, row, { trigger: "noop" })] };
}

export const rates = {
  noop: drained("noop", 3),
  single: drained("single", 2, { script: "pipelined" }),
  branching: drained("branching", 1.5, { workload: "single", script: "sequential" }),
  batch: drained("batch", 2, { script: "set-based" }),
  packed: drained("packed", 1, { workload: "batch", script: "set-based", pack: 1000 }),
  deadline: {
    goal: 0.5,
    againstSql: true,
    entries: [sql("deadline", "overdue"), tickhost(drain, "deadline", { plugins: ["hold-expiry"], trigger: "expire" })],
  },
  ordered: drained("ordered", 3),
  "enqueue-bulk": enqueued("enqueue-bulk", 2),
  "enqueue-one": enqueued("enqueue-one", 1),
};

const inEachSetting = (method, name) => [
  ...peers(method, name, polling),
  tickhost(method, name, { trigger: "lateness" }, "default"),
];

/** `entries[i]` and `idle[i]` are in one setting. */
export const promptness = {
  goal: { p99Ms: 10, perMinute: 12 },
  entries: inEachSetting(lateness, "lateness"),
  idle: inEachSetting(idle, "idle"),
};

export const footprint = {
  goal: { perMinute: promptness.goal.perMinute + 60, memory: 0.5 },
  idle: [...peers(idle, "idle", polling), tickhost(idle, "idle", SHIPPED, "shipped plugins")],
};

/** These look at most twice a second, which is what makes them late, so they may be timed together. */
export const pollsSlowly = ({ system, profile }) =>
  system === "pg-boss" ? profile !== "staggered" : system === "graphile-worker" && profile === "default";
