import { parseArgs } from "node:util";

export function refuse(message) {
  console.error(`${message}
usage: node compare.js [ROW...] [--runs N] [--scale X] [--sample SECONDS] [--only SYSTEM]`);
  process.exit(2);
}

export const environment = (name) => process.env[name] || refuse(`${name} is not set`);

function parse() {
  try {
    return parseArgs({
      allowPositionals: true,
      options: {
        runs: { type: "string", default: "3" },
        scale: { type: "string", default: "1" },
        sample: { type: "string", default: "60" },
        only: { type: "string" },
      },
    });
  } catch (error) {
    return refuse(error.message);
  }
}

const { values, positionals } = parse();
const positive = (name) => (values[name] > 0 ? Number(values[name]) : refuse(`--${name} must be a number above 0`));

export const options = {
  rows: positionals,
  runs: positive("runs"),
  scale: positive("scale"),
  sample: positive("sample"),
  only: values.only,
};
