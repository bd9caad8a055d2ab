// Calls the application's database functions, on PostgreSQL.

import { call } from "tickhost:job/call@0.1.1";
import { checkOptions, listOf } from "./arguments.ts";
import { host } from "./errors.ts";
import { type Duration, micros } from "./instant.ts";
import type { Input, Kind } from "./kinds.ts";

interface Signature<A, R> {
  takes: { [Index in keyof A]: Kind<A[Index]> };
  /** The result's kind. A row of several columns is `json`. Leave it out for `void`. */
  returns?: Kind<R>;
  /** The longest that a call may take, up to an hour. The default is 5 s. */
  timeLimit?: Duration;
}

/** Names a database function, which may be `schema.function`. List it in the plugin's `functions`. */
export function databaseFunction<A extends unknown[] | [], R = void>(name: string, signature: Signature<A, R>) {
  type Arguments = { [Index in keyof A]: Input<A[Index]> };
  checkOptions("`databaseFunction`", signature, ["takes", "returns", "timeLimit"]);
  const { takes, returns, timeLimit = { seconds: 5 } } = signature;

  function checkedArguments(given: Arguments): unknown[] {
    const args = listOf("each call of `callEach`", given as unknown[]);
    if (args.length === takes.length) return args;
    throw new TypeError(`\`${name}\` takes ${takes.length} argument(s), not ${args.length}`);
  }

  function callEach(calls: readonly Arguments[]): R[] {
    const kinds = takes as Kind<unknown>[];
    const rows = listOf("`callEach`", calls).map(checkedArguments);
    const columns = kinds.map((kind, index) => rows.map((args) => kind.toHost(args[index])));
    // The host makes one call for each row of arguments. With no arguments, each call needs its own statement.
    const results = columns.length ? host(call, name, columns) : rows.flatMap(() => host(call, name, []));
    return results.map((result) => returns?.fromHost(result) as R);
  }

  return {
    declared: { name, timeLimit: micros(timeLimit) },
    /** Calls the function once, in the run's transaction. There is one result, unless the function returns a set. */
    call: (...args: Arguments): R[] => callEach([args]),
    /** Calls the function for each list of arguments, in order and in one statement. */
    callEach,
  };
}
