// Joins a source of tasks to its settings and its handler.

import type * as handler from "tickhost:job/handler@0.1.1";
import type * as manifest from "tickhost:job/manifest@0.1.1";
import { checkOptions } from "./arguments.ts";
import type { Failure } from "./errors.ts";
import { daysOfDate, type Duration, type Instant, micros, optionalMicros } from "./instant.ts";
import { date, instant } from "./kinds.ts";
import { Task } from "./task.ts";
import { toCompletion } from "./unawaited.ts";

/** What any trigger may set. An admin may override all but `callsHttp`. */
export interface Settings {
  /** The handler uses `fetch`. The tasks of an `each` handler then never share a run. */
  callsHttp?: boolean;
  /** The most tasks in one run. */
  batchSize?: number;
  /** The most runs at once, across all hosts. */
  concurrency?: number;
  /** The number of attempts before a task is dead. */
  attempts?: number;
  /** The first retry's delay, which doubles each time up to an hour. */
  backoff?: Duration;
  /** The longest that a run may take. */
  timeout?: Duration;
  /** The most tasks that start in a time, across all hosts. */
  rate?: { tasks: number; per: Duration };
}

export interface QueueSettings extends Settings {
  /** Whether a dead event holds back its key's later events (the default) or lets them go on. */
  onDead?: manifest.OnDead;
  /** The number of stored events at which requests are turned away. */
  depth?: number;
  /** A JSON pointer to the events inside each document that is posted. */
  envelope?: string;
}

export interface ScheduleSettings extends Settings {
  /** The schedule's zone, such as `Europe/Paris`. The default is UTC. */
  zone?: string;
  /** Of the occurrences that passed while no host could run them: run the latest (the default), each, or none. */
  missed?: manifest.Missed;
  /** While an earlier occurrence is under way: let one wait (the default), skip, or run at once. */
  overlap?: manifest.Overlap;
  /** The longest random delay before each run. */
  jitter?: Duration;
  /** The instant before which there is no occurrence. A fixed rate's grid passes through it. */
  start?: Instant;
  /** The instant after which there is no occurrence. */
  end?: Instant;
  /** Local dates on which occurrences are skipped, such as `2027-12-25`. */
  exclude?: string[];
}

export const SETTINGS = ["callsHttp", "batchSize", "concurrency", "attempts", "backoff", "timeout", "rate"];
export const QUEUE_SETTINGS = [...SETTINGS, "onDead", "depth", "envelope"];
export const SCHEDULE_SETTINGS = [...SETTINGS, "zone", "missed", "overlap", "jitter", "start", "end", "exclude"];

/** An entry of a plugin's `triggers`: an outbox, or what `each` or `batch` returns. */
export interface Handled {
  declared: manifest.Trigger;
  run(tasks: handler.Task[]): Promise<Failure[]>;
}

/** A source of tasks that carry a `T`. A handler may be async. */
export interface Trigger<T> {
  /** Handles one task at a time. Quick tasks share a commit, with the same result as if each had its own. */
  each(handle: (task: Task<T>) => unknown): Handled;
  /** Handles the tasks that are due, up to `batchSize`. If it throws, nothing that it did commits. */
  batch(handle: (tasks: Task<T>[]) => unknown): Handled;
}

type AnySettings = QueueSettings & ScheduleSettings;

/** Makes a trigger. `read` gives a task's data, or throws that task's failure. */
export function trigger<T>(
  name: string,
  source: manifest.Source,
  settings: AnySettings,
  read: (task: handler.Task) => T,
): Trigger<T> {
  const handled = (delivery: manifest.Delivery, handle: (tasks: Task<T>[]) => unknown): Handled => ({
    declared: { name, source, delivery, callsHttp: settings.callsHttp ?? false, settings: declare(settings) },
    async run(given) {
      const tasks: Task<T>[] = [];
      const unreadable: Failure[] = [];
      given.forEach((task, index) => {
        try {
          tasks.push(new Task(task, index, read(task)));
        } catch (error) {
          unreadable.push(new Task(task, index, null).blame(error));
        }
      });
      if (unreadable.length) return unreadable;
      const result = await toCompletion(() => handle(tasks));
      checkResult(result);
      return [];
    },
  });
  return {
    each: (handle) => handled("each", ([task]) => handle(task)),
    batch: (handle) => handled("batch", handle),
  };
}

/** Refuses the results that show that a handler has not done what it was written to do. */
function checkResult(result: any): void {
  if (result instanceof Error) throw new TypeError(`the handler returned an error, and must throw it: ${result}`);
  if (result?.[Symbol.toStringTag]?.endsWith("Generator")) {
    throw new TypeError("the handler returned a generator, whose body has not run");
  }
}

/** An instant's microseconds. It is parsed first, since a `Date` has no `micros` and would pass for no time at all. */
export const optionalInstant = (at?: Instant) => (at === undefined ? undefined : instant.parse(at).micros);

function declare(settings: AnySettings): manifest.Settings {
  if (settings.rate) checkOptions("`rate`", settings.rate, ["tasks", "per"]);
  return {
    ...settings,
    batch: settings.batchSize,
    backoff: optionalMicros(settings.backoff),
    timeout: optionalMicros(settings.timeout),
    rate: settings.rate && [settings.rate.tasks, micros(settings.rate.per)],
    jitter: optionalMicros(settings.jitter),
    start: optionalInstant(settings.start),
    end: optionalInstant(settings.end),
    exclude: Int32Array.from(settings.exclude ?? [], (day) => daysOfDate(date.parse(day))),
  };
}
