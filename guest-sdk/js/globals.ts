// Fits the engine's globals, such as `console` and `fetch`, to the host.

import { refuseLocale } from "./instant.ts";
import { debug, error, info, warn } from "./report.ts";
import { watchGlobals, watchRequest } from "./unawaited.ts";

const engineFetch = fetch;

const FETCH_ADVICE =
  "check that it can be reached, that the plugin declares and is granted it, that the trigger has `callsHttp`, " +
  "and that the run has not yet written or locked a row";

/** Wraps `fetch` to give advice and a stack: the engine drops the host's reason for a failure, and the call site. */
async function explainedFetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
  const { stack } = new Error();
  try {
    return await engineFetch(input, init);
  } catch (cause: any) {
    if (!cause?.message?.startsWith("NetworkError")) throw cause;
    const { origin } = new URL(input instanceof Request ? input.url : input);
    const explained = new TypeError(`the request to ${origin} failed: ${FETCH_ADVICE}`, { cause });
    throw Object.assign(explained, { stack });
  }
}

/**
 * Connects `console` and `fetch` to the host. Call this in a run: the top level of a module runs during the build,
 * when there is no host.
 */
export function installGlobals(): void {
  Object.assign(console, { debug, log: info, info, warn, error });
  globalThis.fetch = (input, init) => watchRequest(explainedFetch(input, init));
}

for (const method of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"] as const) {
  const format = Date.prototype[method];
  Date.prototype[method] = function (this: Date, ...args: unknown[]): string {
    refuseLocale(method, args);
    return format.call(this);
  };
}

watchGlobals();
