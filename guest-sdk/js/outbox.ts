// HTTP requests that the host sends after the commit, at least once each.

import * as wit from "tickhost:job/outbox@0.1.1";
import { checkOptions } from "./arguments.ts";
import { host } from "./errors.ts";
import { stringifyJson } from "./json.ts";
import type { Setting } from "./setting.ts";
import { QUEUE_SETTINGS, type QueueSettings, trigger } from "./trigger.ts";

/** Text, a setting that the host fills in when it sends, or several to join. A secret can be sent only as a setting. */
type Pieces = string | Setting | (string | Setting)[];

export interface Message {
  url: Pieces;
  /** The default is `POST`. */
  method?: string;
  /** The request's headers, such as `{ authorization: ["Bearer ", token] }`. */
  headers?: Record<string, Pieces>;
  /** The request's body, of up to 1 MiB. */
  body?: string;
  /** In place of `body`: a value to send as `application/json`. */
  json?: unknown;
  /** Messages with one key are sent in order, each after the one before has been accepted. */
  orderKey?: string;
}

/** Declares an outbox. List it in the plugin's `triggers` as it is: it takes no handler. */
export function outbox(name: string, settings: Omit<QueueSettings, "callsHttp" | "depth" | "envelope"> = {}) {
  checkOptions("`outbox`", settings, QUEUE_SETTINGS);
  return {
    ...trigger(name, { tag: "outbox" }, settings, () => null).batch(() => {}),
    /** Adds messages, if the run commits. */
    send(messages: readonly Message[]): void {
      host(wit.send, name, messages.map(toHost));
    },
  };
}

function toHost(message: Message): wit.Message {
  checkOptions("a message", message, ["url", "method", "headers", "body", "json", "orderKey"]);
  const { url, method = "POST", headers = {}, body = "", json, orderKey } = message;
  if (json !== undefined && body) throw new TypeError("a message takes `json` or `body`, not both");
  const all = new Map(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), pieces(value)]));
  if (json !== undefined && !all.has("content-type")) all.set("content-type", pieces("application/json"));
  return { method, url: pieces(url), headers: [...all], body: stringifyJson(json) ?? body, orderKey };
}

function pieces(given: Pieces): wit.Piece[] {
  return [given].flat().map((piece) =>
    typeof piece === "string" ? { tag: "text", val: piece } : { tag: "setting", val: piece.declared.name },
  );
}
