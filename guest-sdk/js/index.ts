// Tickhost's SDK for JavaScript and TypeScript: a thin wrapper over the interfaces in wit/.

export { add, remove, removeByKey, transition, transitionByKey, update, updateByKey } from "./change.ts";
export { each, now, outer } from "./column.ts";
export { Failure, HostError } from "./errors.ts";
export { allRows, and, exists, type Filter, not, or } from "./filter.ts";
export { databaseFunction } from "./function.ts";
export * as idempotency from "./idempotency.ts";
export { insert, upsertIfNewer } from "./insert.ts";
export { type Duration, Instant } from "./instant.ts";
export { parseJson, stringifyJson } from "./json.ts";
export {
  boolean, bytes, date, decimal, float, instant, integer, json, jsonText, nullable, text, uuid,
} from "./kinds.ts";
export { type Message, outbox } from "./outbox.ts";
export { list, shape } from "./payload.ts";
export { plugin } from "./plugin.ts";
export { query } from "./query.ts";
export * as report from "./report.ts";
export { count, select } from "./select.ts";
export { setting } from "./setting.ts";
export { cron, deadline, fixedDelay, fixedRate, open, queue, type Tick, timers } from "./sources.ts";
export * as state from "./state.ts";
export { table } from "./table.ts";
export type { Task } from "./task.ts";
export { Zone } from "./zone.ts";
