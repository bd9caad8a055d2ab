// Finds work that a handler has started and not awaited. The engine itself reports none of it.

import { Failure } from "./errors.ts";

/** What async functions and the engine's timers call. build/async.js adds it. */
declare const TICKHOST_HOOKS: Pick<typeof globalThis, "setTimeout" | "setInterval" | "clearTimeout">;

const EnginePromise = Promise;
const engineThen = Promise.prototype.then;
const engineTimers = { ...TICKHOST_HOOKS };

/** What the running handler has started. Each `Error` is kept for its stack, which names the place. */
class Work {
  /**
   * The promises that have not settled. One that comes of `new Promise` has no `Error`: it is no work in itself, and
   * stays pending for ever once the timer of a time-out is cleared.
   */
  readonly promises = new Map<Promise<unknown>, Error | undefined>();
  readonly timers = new Map<number, Error>();
  requests = 0;
  /** The reasons of rejected promises that nothing has awaited or caught so far. */
  readonly rejections = new Map<Promise<unknown>, unknown>();
}

let running: Work | undefined;

/** Calls a handler, and throws if it leaves a rejection unhandled or work unfinished. */
export async function toCompletion(handle: () => unknown): Promise<unknown> {
  const work = new Work();
  running = work;
  try {
    const result = await handle();
    // A turn of the event loop lets all promises settle that wait for nothing outside.
    if (work.promises.size && !work.timers.size && !work.requests) await nextTurn();
    check(work);
    return result;
  } finally {
    running = undefined;
    // The instance may go on to another task, in which these timers must not fire.
    for (const timer of work.timers.keys()) engineTimers.clearTimeout(timer);
  }
}

function nextTurn(): Promise<void> {
  return new EnginePromise((resolve) => engineTimers.setTimeout(resolve, 0));
}

function check({ promises, timers, rejections }: Work): void {
  for (const reason of rejections.values()) {
    const { message, outcome, task } = Failure.from(reason);
    throw new Failure(`a promise that nothing awaits was rejected: ${message}`, outcome, task);
  }
  const started = [...timers.values(), ...promises.values()].find(Boolean);
  if (!started) return;
  started.message = "the handler returned while work was still pending: await each promise, and clear each timer";
  throw started;
}

/** Notes whether a promise of the running handler's is rejected unhandled, and if `isWork`, whether it settles. */
function watch<T>(promise: Promise<T>, isWork = true): Promise<T> {
  if (!running) return promise;
  const { promises, rejections } = running;
  let handled = false;
  promises.set(promise, isWork ? new Error() : undefined);
  engineThen.call(
    promise,
    () => promises.delete(promise),
    (reason) => {
      promises.delete(promise);
      if (!handled) rejections.set(promise, reason);
    },
  );
  // `await` does not call `then`, but both read `constructor`.
  return Object.defineProperty(promise, "constructor", {
    get() {
      handled = true;
      rejections.delete(promise);
      return EnginePromise;
    },
  });
}

/** Counts a request as work that waits for something outside, however soon its answer comes. */
export function watchRequest<T>(request: Promise<T>): Promise<T> {
  const work = running;
  if (!work) return request;
  const finish = () => (work.requests -= 1);
  work.requests += 1;
  engineThen.call(request, finish, finish);
  return watch(request);
}

/** Keeps the bindings' own wait for a run from counting as the handler's work. */
export function unwatched<T>(promise: Promise<T>): Promise<T> {
  // oxlint-disable-next-line unicorn/no-thenable
  return Object.defineProperty(promise, "then", { value: engineThen });
}

function watchedTimer(start: "setTimeout" | "setInterval") {
  return (callback: (...args: unknown[]) => void, delay = 0, ...args: unknown[]): number => {
    const work = running;
    const fire = () => {
      if (start === "setTimeout") work?.timers.delete(timer);
      // What a timer's callback throws would make the engine trap, with no message.
      const outcome = new EnginePromise((resolve) => resolve(callback(...args)));
      watch(outcome, false);
    };
    const timer: number = engineTimers[start](fire, delay);
    work?.timers.set(timer, new Error());
    return timer;
  };
}

function clearTimer(timer?: number): void {
  if (timer === undefined) return;
  running?.timers.delete(timer);
  engineTimers.clearTimeout(timer);
}

/** Watches each way to start work. */
export function watchGlobals(): void {
  // oxlint-disable-next-line unicorn/no-thenable
  EnginePromise.prototype.then = function (this: Promise<any>, onValue, onReason): Promise<any> {
    const followsWork = !running?.promises.has(this) || running.promises.get(this) !== undefined;
    return watch(engineThen.call(this, onValue, onReason), followsWork);
  };
  // `Promise.all` and the like construct their results through this too.
  globalThis.Promise = new Proxy(EnginePromise, {
    construct: (target, args, subclass) => watch(Reflect.construct(target, args, subclass), false),
  });
  Object.assign(TICKHOST_HOOKS, {
    watch,
    setTimeout: watchedTimer("setTimeout"),
    setInterval: watchedTimer("setInterval"),
    clearTimeout: clearTimer,
    clearInterval: clearTimer,
    queueMicrotask: (callback: () => void) => void EnginePromise.resolve().then(() => callback()),
  });
}
