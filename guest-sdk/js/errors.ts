// How a handler fails. Nothing that the task did commits.

import type * as handler from "tickhost:job/handler@0.1.1";
import type * as types from "tickhost:job/types@0.1.1";
import { type Duration, micros, optionalMicros } from "./instant.ts";

/** A handler throws a `Failure` to say what is to become of the task. Any other error is a retry. */
export class Failure extends Error {
  override name = "Failure";

  constructor(
    message: string,
    readonly outcome: handler.Outcome,
    readonly task?: number,
  ) {
    super(message);
  }

  /** Uses up an attempt, and runs the task again after `delay`, or else after the trigger's backoff. */
  static retry(message: string, delay?: Duration): Failure {
    return new Failure(message, { tag: "retry", val: optionalMicros(delay) });
  }

  /** Uses up no attempt, and runs the task again after `delay`, or a second if that is longer. */
  static snooze(message: string, delay: Duration): Failure {
    return new Failure(message, { tag: "snooze", val: micros(delay) });
  }

  /** Makes the task dead at once: it is kept until someone retries or discards it. */
  static dead(message: string): Failure {
    return new Failure(message, { tag: "dead" });
  }

  /** Ends the task as failed. */
  static permanent(message: string): Failure {
    return new Failure(message, { tag: "permanent" });
  }

  /** Returns a failure as it is, and turns anything else into a retry that says where it was thrown. */
  static from(thrown: unknown): Failure {
    if (thrown instanceof Failure) return thrown;
    const places = placesIn((thrown as Error | undefined)?.stack ?? "");
    return Failure.retry(places.length ? `${thrown} (at ${places.join(", from ")})` : String(thrown));
  }
}

/** The host refused a call, or the database did. */
export class HostError extends Error {
  override name = "HostError";
  /** After `constraint` or `database` the run cannot commit, so the handler can only choose how to fail. */
  readonly code: types.Error["tag"];
  /** The kind of constraint that a row violated, if that caused this error. */
  readonly constraint?: types.ConstraintKind;

  constructor(error: types.Error) {
    super(error.tag === "constraint" ? error.val.message : error.val);
    this.code = error.tag;
    if (error.tag === "constraint") this.constraint = error.val.kind;
  }
}

/** Calls an import, and throws its error as a `HostError`. */
export function host<A extends unknown[], R>(call: (...args: A) => R, ...args: A): R {
  try {
    return call(...args);
  } catch (error: any) {
    throw error.payload ? new HostError(error.payload) : error;
  }
}

/** Puts the name of a column or field before the message of what `convert` throws. */
export function within<T>(name: string | number, convert: () => T): T {
  try {
    return convert();
  } catch (error) {
    throw new TypeError(`${name}: ${error instanceof Error ? error.message : error}`, { cause: error });
  }
}

/** The author's file and line for each line of the bundle. bundle.js adds it. */
declare const TICKHOST_PLACES: { bundle: string; lines: Record<string, string> };

/** The first five distinct lines of the author's own code in a stack trace, each as `file:line`. */
function placesIn(stack: string): string[] {
  const { bundle, lines } = TICKHOST_PLACES;
  const frames = [...stack.matchAll(/([^@/]+):(\d+):\d+$/gm)];
  const places = new Set<string>();
  for (const [, file, line] of frames) {
    if (file === bundle && lines[line]) places.add(lines[line]);
  }
  return [...places].slice(0, 5);
}
