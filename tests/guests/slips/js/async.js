// Work that a handler starts and does not await. Each slip deletes a row, which must not commit.

import { remove } from "./sdk/index.ts";
import { item } from "./tables.js";

/** @param {number} id */
const removeItem = (id) => remove(item, { where: item.id.eq(id) });

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function removeAndThrow() {
  removeItem(1);
  throw new Error("told to");
}

/** @param {Response} answer */
async function* textsOf(answer) {
  const reader = answer.body?.getReader();
  for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
    yield new TextDecoder().decode(part.value);
  }
}

class Worker {
  // The build must not lose its place after text that is longer in UTF-8.
  static label = "한글 😀";

  /** @param {number} id */
  constructor(id) {
    this.id = id;
  }

  static async fail() {
    removeAndThrow();
  }

  async work() {
    const describe = async () => ({ id: this.id });
    await sleep(1);
    removeItem((await describe()).id);
  }
}

export const asyncSlips = {
  "for-each-throws": () => [1].forEach(async () => removeAndThrow()),
  "for-each-throws-later"() {
    [1].forEach(async function () {
      await Promise.resolve();
      removeAndThrow();
    });
  },
  "map-throws": () => [1].map(async () => removeAndThrow()),
  "method-throws": () => void Worker.fail(),
  "then-throws": () => void Promise.resolve().then(removeAndThrow),
  "all-throws": () => void Promise.all([Worker.fail(), 1]),
  "executor-throws": () => void new Promise(removeAndThrow),
  "microtask-throws": () => queueMicrotask(removeAndThrow),
  async "timer-throws"() {
    setTimeout(removeAndThrow, 0);
    await sleep(5);
  },
  "pending-call"() {
    removeItem(1);
    new Worker(2).work();
  },
  "pending-request": () => void fetch("https://peer.example/").then(() => removeItem(1)),
  "pending-timer": () => void setTimeout(() => removeItem(1), 0),
  "pending-for-ever"() {
    removeItem(1);
    (async () => await new Promise(() => {}))();
  },
  *"generator"() {
    yield removeItem(1);
  },

  // These are no slips, but look like some.
  "awaited-all": () => Promise.all([1, 2].map((id) => new Worker(id).work())),
  async "caught-later"() {
    const failing = Promise.reject(new Error("told to"));
    await sleep(1);
    try {
      await failing;
    } catch {
      removeItem(3);
    }
  },
  "settled": () => Promise.allSettled([sleep(1), (async () => JSON.parse("{"))()]).then(() => removeItem(4)),
  "for-each-finishes"() {
    [5].forEach(async (id) => removeItem(await Promise.resolve(id)));
  },
  async "cleared-timer"() {
    let timer = 0;
    const timeOut = new Promise((_, reject) => (timer = setTimeout(reject, 60_000)));
    const answer = await Promise.race([fetch("https://peer.example/"), timeOut]).finally(() => clearTimeout(timer));
    removeItem((await answer.json()).id);
  },
  async "signal-and-stream"() {
    const answer = await fetch("https://peer.example/", { signal: AbortSignal.timeout(60_000) });
    for await (const text of textsOf(answer)) console.log(text);
    removeItem(7);
  },
};
