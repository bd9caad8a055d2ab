// The real binary, with default settings, and a client of its API.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Pool } from "undici";
import { environment } from "../options.js";

const PLUGINS = "/v1/teams/default/plugins";

export const triggerPath = (plugin, trigger) => `${PLUGINS}/${plugin}/triggers/${trigger}`;

export async function startHost(defer, databaseUrl) {
  const token = randomBytes(24).toString("hex");
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("TICKHOST_"));
  const child = spawn(environment("TICKHOST"), ["serve", "--database", databaseUrl, "--listen", "127.0.0.1:0"], {
    env: { ...Object.fromEntries(inherited), TICKHOST_ADMIN_TOKEN: token },
    stdio: ["ignore", "pipe", "pipe"],
  });
  createInterface(child.stderr).on("line", (line) => line.includes(" INFO ") || console.error(line));
  await once(child, "spawn");
  const exited = once(child, "exit");
  defer(() => {
    child.kill();
    return exited;
  });
  const pool = new Pool(await address(child.stdout), { connections: 64 });
  defer(() => pool.destroy());

  async function request(method, path, body, type = "application/json") {
    const headers = { authorization: `Bearer ${token}`, "content-type": type };
    const reply = await pool.request({ method, path, headers, body });
    const text = await reply.body.text();
    if (reply.statusCode >= 300) throw new Error(`${method} ${path}: ${reply.statusCode} ${text}`);
    return text;
  }
  const send = (method, path, document) => request(method, path, JSON.stringify(document));

  return {
    send,
    pause: (plugin, trigger, paused) => send("PATCH", triggerPath(plugin, trigger), { paused }),

    /** Gives the plugin's triggers. */
    async install(plugin) {
      const component = readFileSync(join(environment("TICKHOST_PLUGINS"), `${plugin.replaceAll("-", "_")}.wasm`));
      const reply = await request("POST", `${PLUGINS}?approve=true`, component, "application/wasm");
      const { active, problem, triggers } = JSON.parse(reply);
      if (!active || problem) throw new Error(`${plugin} cannot run: ${reply}`);
      return triggers;
    },

    /** Gives a function that sums the samples whose lines contain all of its arguments. */
    async metrics() {
      const lines = (await request("GET", "/metrics?gauges=false")).split("\n").filter((line) => !line.startsWith("#"));
      return (...parts) =>
        lines
          .filter((line) => parts.every((part) => line.includes(part)))
          .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
    },

    rssMib: () => readFileSync(`/proc/${child.pid}/status`, "utf8").match(/^VmRSS:\s*(\d+) kB/m)[1] / 1024,
  };
}

async function address(output) {
  for await (const line of createInterface(output)) {
    if (line.startsWith("Listening on ")) return line.split(" ").at(-1);
  }
  throw new Error("the host ended before it listened");
}
