// Values that a plugin's team provides.

import type * as manifest from "tickhost:job/manifest@0.1.1";
import { get } from "tickhost:job/settings@0.1.1";
import { checkOptions } from "./arguments.ts";
import { host } from "./errors.ts";

interface Options {
  /** The setting's value until the team sets another. */
  default?: string;
  /** The value is stored encrypted, never shown, and masked in logs and errors. */
  secret?: boolean;
  /** The value is a URL, whose origin the plugin may call once an admin has granted it. */
  url?: boolean;
}

export interface Setting {
  declared: manifest.Setting & Options;
  /** The setting's value, if it has one. */
  get(): string | undefined;
  /** The setting's value. Without one, this throws and the task is retried. */
  require(): string;
}

/** Declares a setting. List it in the plugin's `settings`. */
export function setting(name: string, description: string, options: Options = {}): Setting {
  checkOptions("`setting`", options, ["default", "secret", "url"]);
  return {
    declared: { name, description, secret: false, ...options },
    get: () => host(get, name),
    require() {
      const value = host(get, name);
      if (value === undefined) throw new Error(`setting \`${name}\` has no value`);
      return value;
    },
  };
}
