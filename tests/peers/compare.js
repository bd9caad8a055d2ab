// Takes the measurements of the chosen rows, and prints them side by side.
import { options, refuse } from "./options.js";
import { footprintLines, mainTable, promptnessTable, rateLine, SYSTEMS } from "./report.js";
import { footprint, pollsSlowly, promptness, rates } from "./rows.js";

function check(what, name, names) {
  if (!names.includes(name)) refuse(`there is no ${what} \`${name}\`; there are ${names.join(", ")}`);
}

/** Takes one sample. What the measurement defers is done afterwards, the last first. */
async function sample({ label, measure, samples }) {
  const deferred = [];
  const start = performance.now();
  try {
    samples.push(await measure((action) => deferred.unshift(action)));
  } catch (cause) {
    throw new Error(`${label} failed`, { cause });
  } finally {
    for (const action of deferred) await action();
  }
  const figures = Object.entries(samples.at(-1)).map(([field, value]) => `${field}=${Number(value.toFixed(1))}`);
  console.error(`  ${label}: ${figures.join(" ")} (${((performance.now() - start) / 1000).toFixed(1)} s)`);
}

/** Every measurement cleans up before a failure is passed on. */
async function sampleTogether(entries) {
  const failure = (await Promise.allSettled(entries.map(sample))).find(({ status }) => status === "rejected");
  if (failure) throw failure.reason;
}

const all = { ...rates, lateness: promptness, idle: footprint };
for (const name of options.rows) check("row", name, Object.keys(all));
if (options.only) check("system", options.only, Object.keys(SYSTEMS));
const names = Object.keys(all).filter((name) => options.rows.length === 0 || options.rows.includes(name));

function chosen(list) {
  const entries = new Set(names.flatMap((name) => all[name][list] ?? []));
  return [...entries].filter(({ system }) => system === (options.only ?? system));
}

const together = chosen("entries").filter((entry) => promptness.entries.includes(entry) && pollsSlowly(entry));
for (let round = 0; round < options.runs; round++) {
  console.error(`Round ${round + 1} of ${options.runs}`);
  for (const entry of chosen("entries")) if (!together.includes(entry)) await sample(entry);
  await sampleTogether(together);
}
if (chosen("idle").length) console.error(`Idle for ${options.sample} s`);
await sampleTogether(chosen("idle"));

const lines = names.filter((name) => name in rates).map((name) => rateLine(name, rates[name]));
if (names.includes("idle")) lines.push(...footprintLines(footprint));
const tables = [lines.length && mainTable(lines), names.includes("lateness") && promptnessTable(promptness)];
console.log(tables.filter(Boolean).join("\n\n"));
