// One trigger of a host, as a queue for measures.js.
import { scratchDatabase } from "../database.js";
import { split } from "../lists.js";
import { poll } from "../poll.js";
import { startHost, triggerPath } from "./host.js";

const SCHEDULES = ["cron", "fixed-rate", "fixed-delay"];

const SET_TIMERS = `INSERT INTO tickhost.timer (plugin, trigger, key, at)
  SELECT $1, $2, n::text, at FROM unnest($3::timestamptz[]) WITH ORDINALITY AS due (at, n)`;

/** The trigger is the first plugin's. With `pack`, each event holds that many jobs. */
export async function openTickhost(defer, workload, { plugins = ["workloads"], trigger, pack, schemas }) {
  const db = await scratchDatabase(defer, schemas ?? workload.schemas);
  const host = await startHost(defer, db.url);
  for (const plugin of plugins) {
    const schedules = (await host.install(plugin)).filter(({ kind }) => SCHEDULES.includes(kind));
    for (const { name } of schedules) await host.pause(plugin, name, true);
  }
  const [plugin] = plugins;
  await host.pause(plugin, trigger, true);

  const events = `${triggerPath(plugin, trigger)}/events`;
  const post = (document) => host.send("POST", events, document);
  function add(payloads) {
    if (payloads[0].due) return db.query(SET_TIMERS, [plugin, trigger, payloads.map(({ due }) => new Date(due))]);
    return post(pack ? split(payloads, pack).map((jobs) => ({ jobs })) : payloads);
  }

  return {
    db,
    add,
    addOne: post,
    stored: "SELECT count(*) FROM tickhost.event",
    consumer: () => consumer({ db, host, plugin, trigger, pack, count: workload.count }),
  };
}

async function consumer({ db, host, plugin, trigger, pack = 1, count }) {
  const runs = `tickhost.run WHERE trigger_id =
    (SELECT id FROM tickhost.named_trigger WHERE plugin = '${plugin}' AND trigger = '${trigger}')`;
  const read = await meter(host, trigger);

  return {
    async start() {
      const start = performance.now();
      await host.pause(plugin, trigger, false);
      return start;
    },

    async finish(ms) {
      const deadline = performance.now() + ms;
      await poll(deadline, async () => (await read()).succeeded * pack >= count);
      return poll(deadline, () => db.value("SELECT NOT EXISTS (SELECT FROM tickhost.task)"));
    },

    usage: async () => ({ statements: (await read()).statements, rssMib: host.rssMib() }),

    async stop() {
      const succeeded = await db.value(`SELECT coalesce(sum(succeeded), 0) FROM ${runs}`);
      const log = await db.value(`SELECT coalesce(string_agg(log, E'\\n'), '') FROM ${runs}`);
      return { handled: succeeded * pack, lateness: [...log.matchAll(/^info: (\S+)$/gm)].map(([, ms]) => Number(ms)) };
    },
  };
}

/** Gives a function that reads the host's counters, less the statements that reading them has cost. */
async function meter(host, trigger) {
  const statements = async () => (await host.metrics())("tickhost_statements_total");
  const counts = [await statements(), await statements(), await statements(), await statements()];
  const cost = Math.min(...counts.slice(1).map((count, i) => count - counts[i]));
  let readings = 0;
  return async () => {
    const sum = await host.metrics();
    return {
      succeeded: sum("tickhost_tasks_succeeded_total", `trigger="${trigger}"`),
      statements: sum("tickhost_statements_total") - cost * ++readings,
    };
  };
}
