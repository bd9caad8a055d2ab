// Joins a source of tasks to its settings and its handler.

import type * as handler from "tickhost:job/handler@0.1.1";
import type * as manifest from "tickhost:job/manifest@0.1.1";
import type { Failure } from "./errors.ts";
import { daysOfDate, type Duration, type Instant, micros, optionalMicros } from "./instant.ts";
import { date } from "./kinds.ts";
import { Task } from "./task.ts";

/** What any trigger may set. An admin may override all but `callsHttp`. */
export interface Settings {
  /** The handler uses `fetch`. The tasks of an `each` handler then never share a run. */
  callsHttp?: boolean;
  /** The most tasks in one run. */
  batchSize?: number;
  /** The most runs at once, across all hosts. */
  concurrency?: number;
  /** Attempts before a task is dead. */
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
  /** Such as `Europe/Paris`. The default is UTC. */
  zone?: string;
  /** Of the occurrences that passed while no host could run them: run the latest (the default), each, or none. */
  missed?: manifest.Missed;
  /** While an earlier occurrence is under way: let one wait (the default), skip, or run at once. */
  overlap?: manifest.Overlap;
  /** Each run starts up to so much later, at random. */
  jitter?: Duration;
  /** No occurrence is before this. A fixed rate's grid passes through it. */
  start?: Instant;
  /** No occurrence is after this. */
  end?: Instant;
  /** Local dates on which occurrences are skipped, such as `2027-12-25`. */
  exclude?: string[];
}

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

/** `read` gives a task's data, or throws that task's failure. */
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
      if (!unreadable.length) await handle(tasks);
      return unreadable;
    },
  });
  return { each: (handle) => handled("each", ([task]) => handle(task)), batch: (handle) => handled("batch", handle) };
}

function declare(settings: AnySettings): manifest.Settings {
  return {
    ...settings,
    batch: settings.batchSize,
    backoff: optionalMicros(settings.backoff),
    timeout: optionalMicros(settings.timeout),
    rate: settings.rate && [settings.rate.tasks, micros(settings.rate.per)],
    jitter: optionalMicros(settings.jitter),
    start: settings.start?.micros,
    end: settings.end?.micros,
    exclude: Int32Array.from(settings.exclude ?? [], (day) => daysOfDate(date.parse(day))),
  };
}
