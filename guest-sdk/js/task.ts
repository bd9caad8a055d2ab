// What a handler is given.

import type * as handler from "tickhost:job/handler@0.1.1";
import { taskKey } from "tickhost:job/idempotency@0.1.1";
import { trigger } from "tickhost:job/tasks@0.1.1";
import { Failure, host } from "./errors.ts";
import { Instant } from "./instant.ts";

/** One unit of due work. */
export class Task<T> {
  /** An event, a timer's payload, a deadline's row, or a schedule's `Tick`. */
  readonly data: T;
  /** A timer's key, an event's order key, or a deadline row's key. */
  readonly key?: string;
  /** When the task was due. Retries and jitter do not change it. */
  readonly scheduledAt: Instant;
  /** The number of this attempt, counted from 1. */
  readonly attempt: number;
  readonly #index: number;

  constructor(task: handler.Task, index: number, data: T) {
    this.data = data;
    this.key = task.key;
    this.scheduledAt = new Instant(task.scheduledAt);
    this.attempt = task.attempt;
    this.#index = index;
  }

  /** The name of the trigger that is running: the handler's, unless an admin added it. */
  trigger(): string {
    return host(trigger);
  }

  /**
   * A key that is the same in every attempt, and is no other task's. Send it with a request that must take effect once.
   */
  idempotencyKey(): string {
    return host(taskKey, this.#index);
  }

  /** Makes an error this task's alone: throw the result. Otherwise the host splits the batch to find the task. */
  blame(error: unknown): Failure {
    const { message, outcome } = Failure.from(error);
    return new Failure(message, outcome, this.#index);
  }
}
