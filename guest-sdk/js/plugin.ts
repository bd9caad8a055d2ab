// Puts tables, settings and triggers together as the component's exports.

import type * as handler from "tickhost:job/handler@0.1.1";
import type * as manifest from "tickhost:job/manifest@0.1.1";
import * as sql from "tickhost:job/sql@0.1.1";
import { checkOptions } from "./arguments.ts";
import { Failure } from "./errors.ts";
import { installGlobals } from "./globals.ts";
import type { Setting } from "./setting.ts";
import { DECLARED, type Table } from "./table.ts";
import type { Handled } from "./trigger.ts";
import { unwatched } from "./unawaited.ts";

/** All that a plugin can reach. */
interface Parts {
  tables?: Table[];
  functions?: { declared: manifest.Function }[];
  queries?: { declared: sql.Declaration }[];
  settings?: Setting[];
  /** Where requests and messages may go, such as `https://api.example.com`. A `url` setting adds its own. */
  origins?: string[];
  triggers: Handled[];
}

/** Makes the module a plugin: `export const { describe, run } = plugin(…)`. */
export function plugin(name: string, parts: Parts) {
  checkOptions("`plugin`", parts, ["tables", "functions", "queries", "settings", "origins", "triggers"]);
  const { tables = [], functions = [], queries = [], settings = [], origins = [], triggers } = parts;
  const unhandled = triggers.findIndex((trigger) => !trigger.declared);
  if (unhandled >= 0) throw new TypeError(`triggers[${unhandled}] has no handler: add .each(…) or .batch(…)`);
  const urls = settings.filter(({ declared }) => declared.url);

  const described: manifest.Manifest = {
    name,
    tables: tables.map((table) => table[DECLARED]),
    functions: functions.map(({ declared }) => declared),
    settings: settings.map(({ declared }) => declared),
    origins: [
      ...origins.map((val) => ({ tag: "fixed", val }) as const),
      ...urls.map(({ declared }) => ({ tag: "setting", val: declared.name }) as const),
    ],
    triggers: triggers.map(({ declared }) => declared),
  };

  function describe(): manifest.Manifest {
    for (const query of queries) sql.declare(query.declared);
    return described;
  }

  async function run(trigger: string, tasks: handler.Task[]): Promise<void> {
    installGlobals();
    const handled = triggers.find(({ declared }) => declared.name === trigger)!;
    let failures: Failure[];
    try {
      failures = await handled.run(tasks);
    } catch (thrown) {
      failures = [Failure.from(thrown)];
    }
    // The bindings take what is thrown as the error case of the result.
    if (failures.length) throw failures;
  }

  return { describe, run: (trigger: string, tasks: handler.Task[]) => unwatched(run(trigger, tasks)) };
}
