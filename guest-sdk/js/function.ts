// Functions of the application's, on PostgreSQL.

import { call } from "tickhost:job/call@0.1.1";
import { checkOptions } from "./arguments.ts";
import { host } from "./errors.ts";
import { type Duration, micros } from "./instant.ts";
import type { Input, Kind } from "./kinds.ts";

interface Signature<A, R> {
  takes: { [Index in keyof A]: Kind<A[Index]> };
  /** A row of several columns is `json`. Leave it out for `void`. */
  returns?: Kind<R>;
  /** The longest that a call may take, up to an hour. The default is 5 s. */
  timeLimit?: Duration;
}

/** The name may be `schema.function`. List it in the plugin's `functions`. */
export function databaseFunction<A extends unknown[] | [], R = void>(name: string, signature: Signature<A, R>) {
  type Arguments = { [Index in keyof A]: Input<A[Index]> };
  checkOptions("`databaseFunction`", signature, ["takes", "returns", "timeLimit"]);
  const { takes, returns, timeLimit = { seconds: 5 } } = signature;

  function callEach(calls: readonly Arguments[]): R[] {
    const columns = (takes as Kind<unknown>[]).map((kind, index) => calls.map((one) => kind.toHost(one[index])));
    // Without arguments there are no rows to say how often.
    const results = columns.length ? host(call, name, columns) : calls.flatMap(() => host(call, name, []));
    return results.map((result) => returns?.fromHost(result) as R);
  }

  return {
    declared: { name, timeLimit: micros(timeLimit) },
    /** Calls it once, in the run's transaction. It gives one result, unless it returns a set. */
    call: (...args: Arguments): R[] => callEach([args]),
    /** Calls it for each list of arguments, in order and in one statement. */
    callEach,
  };
}
