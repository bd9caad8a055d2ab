// A peer as a queue for measures.js. Its producer is in this process, and its worker in another.
import { fork } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { scratchDatabase } from "../database.js";
import { poll } from "../poll.js";

export async function openPeer(defer, workload, peer, settings) {
  const { producer, unfinished } = await import(`./${peer}.js`);
  const db = await scratchDatabase(defer);
  const { add, addOne, close } = await producer(db.url, workload, settings);
  defer(close);

  async function consumer() {
    const config = { peer, workload: workload.name, settings, count: workload.count };
    const { ask, allStarted } = await forkWorker(defer, db.url, config);
    return {
      // The host is running before its clock starts, so a peer's start-up is not counted either.
      start: () => ask("start").then(() => performance.now()),
      async finish(ms) {
        const deadline = performance.now() + ms;
        await Promise.race([allStarted, sleep(ms, null, { ref: false })]);
        return poll(deadline, () => db.value(`SELECT NOT EXISTS (${unfinished})`));
      },
      usage: () => ask("usage"),
      stop: () => ask("stop"),
    };
  }

  return { db, add, addOne, stored: `SELECT count(*) FROM (${unfinished}) jobs`, consumer };
}

async function forkWorker(defer, url, config) {
  const child = fork(new URL("worker.js", import.meta.url), [JSON.stringify(config)], {
    env: { ...process.env, DATABASE_URL: url },
    stdio: ["ignore", process.stderr, process.stderr, "ipc"],
  });
  const exited = new Promise((resolve) => child.once("exit", resolve));
  defer(() => {
    child.kill();
    return exited;
  });
  const message = (type) =>
    new Promise((resolve, reject) => {
      child.on("message", (reply) => reply.type === type && resolve(reply));
      exited.then((code) => reject(new Error(`the worker exited with ${code}`)));
    });
  const ask = (type) => {
    child.send(type);
    return message(type);
  };
  const allStarted = message("allStarted").catch(() => {});
  await message("ready");
  return { ask, allStarted };
}
