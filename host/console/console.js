// @ts-check
// Shows the default team's triggers. Text from the API is only ever set as text.

/**
 * @typedef {{name: string, kind: string, retired: boolean, policy: {paused: boolean}, running: number, backlog: number,
 *   "backlog-age-seconds": number, overdue: ?number, tasks: {dead?: number}, next: ?string}} Trigger
 * @typedef {{name: string, problem: ?string, waiting: ?{reason: string}, triggers: Trigger[]}} Plugin
 */

const REFRESH_MS = 5000;

/** @type {Record<string, (trigger: Trigger) => string | number>} */
const COLUMNS = {
  Trigger: (t) => t.name,
  Kind: (t) => t.kind,
  State: (t) => (t.retired ? "retired" : t.policy.paused ? "paused" : t.running ? "running" : "idle"),
  Backlog: (t) => t.backlog + (t.overdue ?? 0),
  Oldest: (t) => (t["backlog-age-seconds"] ? `${Math.round(t["backlog-age-seconds"])} s` : ""),
  Dead: (t) => t.tasks.dead ?? 0,
  Next: (t) => t.next?.replace(/\.\d+/, "") ?? "",
};

const form = document.forms[0];
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const message = /** @type {HTMLElement} */ (document.querySelector("#message"));

/** @type {(tag: string, ...children: (Node | string)[]) => HTMLElement} */
const element = (tag, ...children) => {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
};

/** @param {Plugin} plugin */
function section(plugin) {
  const notes = [plugin.problem, plugin.waiting && `A new version is waiting: ${plugin.waiting.reason}`];
  const head = element("tr", ...Object.keys(COLUMNS).map((title) => element("th", title)));
  const rows = plugin.triggers.map((t) => element("tr", ...Object.values(COLUMNS).map((cell) => element("td", `${cell(t)}`))));
  return element(
    "section",
    element("h2", plugin.name),
    ...notes.flatMap((note) => (note ? [Object.assign(element("p", note), { className: "problem" })] : [])),
    element("table", head, ...rows),
  );
}

/** @param {?string} token */
async function show(token) {
  form.hidden = Boolean(token);
  if (!token) return;
  try {
    const response = await fetch("v1/teams/default/plugins", { headers: { Authorization: `Bearer ${token}` } });
    const body = await response.json();
    message.textContent = response.ok ? "" : body.detail;
    if (response.status === 401) return show(null);
    if (response.ok) main.replaceChildren(...(body.length ? body.map(section) : [element("p", "No plugins yet. Upload one to see its triggers.")]));
  } catch {
    message.textContent = "The host does not answer.";
  }
  setTimeout(show, REFRESH_MS, token);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  show(`${new FormData(form).get("token")}`);
});

// A link may carry the token after `#token=`, a part that browsers do not send.
const linked = new URLSearchParams(location.hash.slice(1)).get("token");
history.replaceState(null, "", location.pathname);
show(linked);
