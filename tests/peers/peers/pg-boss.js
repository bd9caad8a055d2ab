import { setTimeout as sleep } from "node:timers/promises";
import { PgBoss } from "pg-boss";

const QUEUE = "job";

export const unfinished = "SELECT FROM pgboss.job WHERE state <> 'completed'";

async function connect(options) {
  const boss = new PgBoss(options);
  boss.on("error", (error) => console.error(error));
  return boss.start();
}

export async function producer(connectionString, workload, { max = 10 }) {
  const boss = await connect({ connectionString, max, supervise: false, schedule: false });
  await boss.createQueue(QUEUE, { policy: workload.keyed ? "key_strict_fifo" : "standard" });
  const spec = (data) => ({
    data,
    singletonKey: workload.keyed ? `key${data.key}` : undefined,
    startAfter: data.due && new Date(data.due),
  });
  return {
    add: (payloads) => boss.insert(QUEUE, payloads.map(spec)),
    addOne: (payload) => boss.send(QUEUE, payload),
    close: () => boss.stop(),
  };
}

export async function consumer(connectionString, workload, settings, onStart) {
  const { merge = false, pipeline = false, stagger = 1, ...work } = settings;
  const boss = await connect({ connectionString, pipeline });

  // `tx` is the transaction that also completes the jobs (`transactional: true`). Its executeSql
  // passes the argument on to node-postgres, so named statements stay prepared.
  async function handler(jobs, tx) {
    const payloads = jobs.map((job) => job.data);
    onStart(payloads);
    if (workload.all) {
      await tx.executeSql(workload.all(payloads));
    } else if (merge) {
      await tx.executeSql(workload.merged(payloads));
    } else if (workload.each && pipeline) {
      await Promise.all(payloads.map((payload) => tx.executeSql(workload.each(payload))));
    } else if (workload.each) {
      for (const payload of payloads) await tx.executeSql(workload.each(payload));
    }
  }

  return {
    async start() {
      for (let i = 0; i < stagger; i++) {
        if (i > 0) await sleep((work.pollingIntervalSeconds * 1000) / stagger);
        await boss.work(QUEUE, work, handler);
      }
    },
    stop: () => boss.stop(),
  };
}
