import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { split } from "../lists.js";

const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});

export const unfinished = "SELECT FROM graphile_worker._private_jobs";

export async function producer(connectionString, workload, { pack, maxPoolSize = 10 }) {
  const utils = await makeWorkerUtils({ connectionString, maxPoolSize, logger });
  await utils.migrate();
  const spec = (payload) => ({
    identifier: "job",
    payload,
    queueName: workload.keyed ? `key${payload.key}` : undefined,
    runAt: payload.due && new Date(payload.due),
  });
  return {
    add: (payloads) => utils.addJobs((pack ? split(payloads, pack) : payloads).map(spec)),
    addOne: (payload) => utils.addJob("job", payload),
    close: () => utils.release(),
  };
}

export async function consumer(connectionString, workload, settings, onStart) {
  const { coalesce, pack, ...worker } = settings;
  const queue = coalescer(workload, coalesce);
  let runner;

  async function job(payload, { withPgClient }) {
    const payloads = pack ? payload : [payload];
    const query = (statement) => withPgClient((client) => client.query(statement));
    onStart(payloads);
    if (coalesce) await queue(payload, query);
    else if (workload.all) await query(workload.all(payloads));
    else if (workload.each) await query(workload.each(payload));
  }

  return {
    async start() {
      const preset = { worker: { connectionString, ...worker } };
      runner = await run({ preset, logger, taskList: { job }, parsedCronItems: [], noHandleSignals: true });
    },
    stop: () => runner.stop(),
  };
}

// Graphile Worker hands a task one job at a time. This joins concurrently running jobs into
// one statement; each of them returns once that statement has committed.
function coalescer(workload, size) {
  let open;
  return (payload, query) => {
    if (!open) {
      const batch = (open = { payloads: [], ...Promise.withResolvers() });
      const timer = setTimeout(() => batch.flush(), 2);
      batch.flush = () => {
        clearTimeout(timer);
        open = undefined;
        batch.resolve(query(workload.all(batch.payloads)));
      };
    }
    const { payloads, promise, flush } = open;
    if (payloads.push(payload) === size) flush();
    return promise;
  };
}
