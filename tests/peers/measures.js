// The method of each measurement, which is the same for every queue.
//
// `open()` gives a queue in a database of its own: `{ db, add, addOne, stored, consumer }`, where `stored` is a
// query that counts its jobs. `consumer()` gives what works the queue, not yet started:
//
//   start()       starts it, and gives the time from which the clock runs
//   finish(ms)    waits until the database records every job as complete, or gives false after that time
//   usage()       gives `{ statements, rssMib }` so far
//   stop()        gives `{ handled, lateness }` in all
import { equal, ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { percentile, range, split } from "./lists.js";
import { options } from "./options.js";

const DRAIN_CAP_MS = 120_000;
const WARM_UP_CALLS = 6;
const LEAD_MS = 2000;
const LATEST_MS = 4000;

const secondsSince = (start) => (performance.now() - start) / 1000;

export async function drain(open, { count, seed, payload, done, chunk = 5000 }) {
  const queue = await open();
  if (seed) await queue.db.query(seed, [count]);
  if (payload) for (const payloads of split(range(count, payload), chunk)) await queue.add(payloads);
  await queue.db.settle();

  const consumer = await queue.consumer();
  const start = await consumer.start();
  const finished = await consumer.finish(DRAIN_CAP_MS);
  const seconds = secondsSince(start);
  const { handled } = await consumer.stop();

  ok(finished, `jobs were unfinished after ${DRAIN_CAP_MS} ms`);
  equal(handled, count, `${handled} of ${count} jobs were handled`);
  if (done) await queue.db.verify(done, count);
  return { perSecond: count / seconds };
}

/** No call begins after `capMs`. */
export async function enqueue(open, { count, payload, chunk, senders, capMs = Infinity }) {
  const queue = await open();
  const send = (payloads) => (chunk === 1 ? queue.addOne(payloads[0]) : queue.add(payloads));
  // These open the connections, and fill the server's caches on each, before the clock starts.
  for (let call = 0; call < WARM_UP_CALLS; call++) await Promise.all(range(senders, (i) => send([payload(i)])));
  await queue.db.query("CHECKPOINT");

  const calls = split(range(count, payload), chunk).values();
  const start = performance.now();
  let sent = 0;
  await Promise.all(
    range(senders, async () => {
      for (const payloads of calls) {
        await send(payloads);
        sent += payloads.length;
        if (performance.now() > start + capMs) break;
      }
    }),
  );
  const perSecond = sent / secondsSince(start);
  await queue.db.verify(queue.stored, sent + senders * WARM_UP_CALLS);
  return { perSecond, sent };
}

/** The figure is infinite for a queue that does not keep up. */
export async function lateness(open, { count, spacingMs }) {
  const queue = await open();
  const consumer = await queue.consumer();
  await consumer.start();
  const first = Date.now() + LEAD_MS;
  await queue.add(range(count, (i) => ({ due: first + i * spacingMs })));
  ok(Date.now() < first, "enqueueing ran past the first due time");

  await sleep(first + count * spacingMs - Date.now());
  const finished = await consumer.finish(LATEST_MS);
  const { handled, lateness: ms } = await consumer.stop();
  if (!finished) return { p99Ms: Infinity, handled };
  ok(handled === count && ms.length === count, `${handled} of ${count} jobs were handled, and ${ms.length} timed`);
  return { p50Ms: percentile(ms, 0.5), p99Ms: percentile(ms, 0.99) };
}

export async function idle(open) {
  const consumer = await (await open()).consumer();
  await consumer.start();
  await sleep(2000);
  const before = await consumer.usage();
  await sleep(options.sample * 1000);
  const { statements, rssMib } = await consumer.usage();
  await consumer.stop();
  return { perMinute: ((statements - before.statements) * 60) / options.sample, rssMib };
}
