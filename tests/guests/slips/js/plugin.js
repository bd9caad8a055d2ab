// Makes the slip that an event names. The scenarios say how each must fail.

import { argumentSlips } from "./arguments.js";
import { asyncSlips } from "./async.js";
import { filterSlips } from "./filters.js";
import { plugin, queue, shape, text } from "./sdk/index.ts";
import { item, tag } from "./tables.js";

/** @type {Record<string, () => unknown>} */
const slips = { ...filterSlips, ...argumentSlips, ...asyncSlips };

const slip = queue("slip", { orderKey: "/slip", attempts: 1, callsHttp: true, payload: shape({ slip: text }) });

export const { describe, run } = plugin("slips", {
  tables: [item, tag],
  origins: ["https://peer.example"],
  triggers: [slip.each(({ data }) => slips[data.slip]())],
});
