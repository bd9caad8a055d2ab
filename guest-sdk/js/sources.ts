// The kinds of trigger. A name is up to 63 lower-case letters, digits and hyphens.

import type * as handler from "tickhost:job/handler@0.1.1";
import type * as manifest from "tickhost:job/manifest@0.1.1";
import * as tasks from "tickhost:job/tasks@0.1.1";
import { checkOptions, listOf } from "./arguments.ts";
import { type Column, nameIn, namesIn, type Row, toRow } from "./column.ts";
import { Failure, host } from "./errors.ts";
import { type Filter, optionalWhere } from "./filter.ts";
import { type Duration, type Instant, micros, signedMicros } from "./instant.ts";
import { parseJson, stringifyJson } from "./json.ts";
import { instant, type Parser } from "./kinds.ts";
import {
  optionalInstant, QUEUE_SETTINGS, type QueueSettings, SCHEDULE_SETTINGS, type ScheduleSettings, SETTINGS,
  type Settings, trigger, type Trigger,
} from "./trigger.ts";
import { Zone } from "./zone.ts";

/** What a schedule's task carries. It is fixed before the first attempt. */
export interface Tick {
  /** The local date that the occurrence is scheduled for, such as `2027-03-01`. */
  date: string;
  zone: Zone;
}

interface Payload<T> {
  /** Checks each payload and gives it its type: see `shape`. A task whose payload does not fit is dead. */
  payload?: Parser<T>;
}

interface Deadline<C> extends Settings {
  /** The columns that each task carries. */
  columns: C[];
  where?: Filter;
  /** How long after the row's time the trigger fires, or before it if negative. */
  offset?: Duration;
  /** Leaves out rows that were due before this instant. */
  since?: Instant;
  /** For a view or a query: the name of the declared table that has one row for each of its keys. */
  base?: string;
  /** For a date column: the zone in which a date starts. */
  zone?: string;
}

/** Fires at the wall-clock times of a cron expression. */
export function cron(
  name: string,
  expression: string,
  options: ScheduleSettings & Omit<manifest.Cron, "expression"> = {},
): Trigger<Tick> {
  checkOptions("`cron`", options, [...SCHEDULE_SETTINGS, "dialect", "onGap", "onRepeat"]);
  return trigger(name, { tag: "cron", val: { ...options, expression } }, options, readTick);
}

/** Fires at a fixed interval, on a grid that does not drift. */
export function fixedRate(name: string, every: Duration, options: ScheduleSettings = {}): Trigger<Tick> {
  checkOptions("`fixedRate`", options, SCHEDULE_SETTINGS);
  return trigger(name, { tag: "fixed-rate", val: micros(every) }, options, readTick);
}

/** Fires `delay` after the last run ended. */
export function fixedDelay(name: string, delay: Duration, options: ScheduleSettings = {}): Trigger<Tick> {
  checkOptions("`fixedDelay`", options, SCHEDULE_SETTINGS);
  return trigger(name, { tag: "fixed-delay", val: micros(delay) }, options, readTick);
}

/** Fires for each row when it reaches the time in the column `at`. */
export function deadline<C extends Column>(name: string, at: Column, options: Deadline<C>): Trigger<Row<C>> {
  checkOptions("`deadline`", options, [...SETTINGS, "columns", "where", "offset", "since", "base", "zone"]);
  const { table } = at;
  const val = {
    table,
    base: options.base,
    column: nameIn(table, at),
    filter: optionalWhere(table, options),
    columns: namesIn(table, options.columns),
    offset: signedMicros(options.offset ?? {}),
    since: optionalInstant(options.since),
  };
  const readRow = ({ row }: handler.Task) => toRow(options.columns, (index) => row[index]);
  return trigger(name, { tag: "deadline", val }, options, readRow);
}

/** Fires when an event arrives. `orderKey` and `id` are JSON pointers to what orders events and what identifies one. */
export function queue<T = any>(name: string, options: QueueSettings & Payload<T> & manifest.Queue = {}) {
  checkOptions("`queue`", options, [...QUEUE_SETTINGS, "payload", "orderKey", "id"]);
  return {
    ...trigger(name, { tag: "queue", val: options }, options, payloadReader(options)),
    /** Adds events, if the run commits. They are due `at` that time, or else now. */
    enqueue(events: readonly T[], at?: Instant): void {
      const due = optionalInstant(at);
      const encoded = events.map((event) => ({ payload: stringifyJson(event), at: due }));
      host(tasks.enqueue, name, encoded);
    },
  };
}

/** Fires once for each key, at a time that can be set, moved or cancelled. */
export function timers<T = any>(name: string, options: Settings & Payload<T> = {}) {
  checkOptions("`timers`", options, [...SETTINGS, "payload"]);
  return {
    ...trigger(name, { tag: "timer" }, options, payloadReader(options)),
    /** Sets timers, or moves those whose keys exist, if the run commits. */
    set(entries: readonly { key: string; at: Instant; payload?: T }[]): void {
      const encoded = entries.map((entry) => {
        checkOptions("a timer", entry, ["key", "at", "payload"]);
        return { key: entry.key, at: instant.parse(entry.at).micros, payload: stringifyJson(entry.payload) };
      });
      host(tasks.setTimers, name, encoded);
    },
    /** Cancels timers, if the run commits. */
    cancel(keys: string[]): void {
      host(tasks.cancelTimers, name, listOf("`cancel`", keys));
    },
  };
}

/** A handler for which admins add triggers of any kind. A task's data is its payload, or else null. */
export function open<T = any>(name: string, options: Settings & Payload<T> = {}): Trigger<T> {
  checkOptions("`open`", options, [...SETTINGS, "payload"]);
  return trigger(name, { tag: "open" }, options, payloadReader(options));
}

function readTick({ payload = "{}" }: handler.Task): Tick {
  const { date, zone } = parseJson(payload);
  return { date, zone: new Zone(zone) };
}

function payloadReader<T>({ payload: parser }: Payload<T>) {
  return ({ payload = "null" }: handler.Task): T => {
    try {
      return parser ? parser.parse(parseJson(payload)) : parseJson(payload);
    } catch (error: any) {
      throw Failure.dead(`the payload is not valid: ${error.message}`);
    }
  };
}
