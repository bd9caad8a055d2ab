// The samples' medians, as Markdown tables.
import { percentile } from "./lists.js";

export const SYSTEMS = {
  "graphile-worker": "Graphile Worker",
  "pg-boss": "pg-boss",
  sql: "SQL alone",
  tickhost: "Tickhost",
};

// NaN stands for a figure that was not measured, and so does whatever is computed from it.
const median = ({ samples }, field) =>
  percentile(
    samples.map((sample) => sample[field]),
    0.5,
  ) ?? NaN;

function best(pick, figures) {
  const measured = figures.filter((figure) => !Number.isNaN(figure));
  return measured.length ? pick(...measured) : NaN;
}

/** The figure of each system in its best setting, in the order of SYSTEMS. */
const bySystem = (entries, field, pick) =>
  Object.keys(SYSTEMS).map((system) =>
    best(
      pick,
      entries.filter((entry) => entry.system === system).map((entry) => median(entry, field)),
    ),
  );

function show(figure, unit = "", digits = 0) {
  if (Number.isNaN(figure)) return "";
  return figure.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits }) + unit;
}

function verdict(margin) {
  if (Number.isNaN(margin)) return "";
  return margin >= 0 ? "met" : "missed";
}

function table(head, lines) {
  const widths = head.map((_, i) => Math.max(...[head, ...lines].map((cells) => cells[i].length)));
  const line = (cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(" | ")} |`;
  return [head, widths.map((width) => "-".repeat(width)), ...lines].map(line).join("\n");
}

export function rateLine(name, { entries, goal, againstSql }) {
  const figures = bySystem(entries, "perSecond", Math.max);
  const [graphile, boss, sql, tickhost] = figures;
  const ratio = tickhost / (againstSql ? sql : best(Math.max, [graphile, boss]));
  const times = (figure, digits) => (againstSql ? show(figure * 100, "% of SQL") : show(figure, "×", digits));
  return [name, ...figures.map((figure) => show(figure, "/s")), times(ratio, 2), times(goal, 1), verdict(ratio - goal)];
}

export function footprintLines({ idle, goal }) {
  const statements = bySystem(idle, "perMinute", Math.min);
  const memory = bySystem(idle, "rssMib", Math.min);
  const [graphile, boss, , tickhost] = memory;
  const ratio = tickhost / best(Math.min, [graphile, boss]);
  return [
    [
      "idle statements, shipped plugins",
      ...statements.map((figure) => show(figure, "/min")),
      "",
      `at most ${goal.perMinute}/min`,
      verdict(goal.perMinute - statements.at(-1)),
    ],
    [
      "idle memory, shipped plugins",
      ...memory.map((figure) => show(figure, " MiB", 1)),
      show(ratio, "×", 2),
      `at most ${goal.memory}×`,
      verdict(goal.memory - ratio),
    ],
  ];
}

export const mainTable = (lines) =>
  table(["Row", ...Object.values(SYSTEMS), "To the best peer", "Goal", "Result"], lines);

export function promptnessTable({ entries, idle, goal }) {
  const lines = entries.flatMap((entry, i) => {
    if (entry.samples.length === 0) return [];
    const [p99Ms, perMinute] = [median(entry, "p99Ms"), median(idle[i], "perMinute")];
    const late = p99Ms === Infinity ? "does not keep up" : show(p99Ms, " ms", 1);
    const margin = Math.min(goal.p99Ms - p99Ms, goal.perMinute - perMinute);
    const judged =
      entry.system === "tickhost" ? [`${goal.p99Ms} ms with ${goal.perMinute}`, verdict(margin)] : ["", ""];
    return [[SYSTEMS[entry.system], entry.profile, late, show(perMinute), ...judged]];
  });
  return table(["System", "Setting", "Lateness, p99", "Idle statements a minute", "Goal", "Result"], lines);
}
