// JSON in which large integers stay exact.

declare const JSON: {
  parse(text: string, revive?: (key: string, value: unknown, context: { source: string }) => unknown): any;
  stringify(value: unknown, replace: (key: string, value: unknown) => unknown): string;
  rawJSON(text: string): unknown;
};

/** `JSON.parse`, but an integer that a number cannot hold becomes a bigint. */
export function parseJson(text: string): any {
  // Reviving is slow, and every integer of 15 digits fits a number.
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) => {
    const isLargeInteger = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
    return isLargeInteger ? BigInt(source) : value;
  });
}

/** `JSON.stringify`, but a bigint becomes a JSON number. */
export function stringifyJson(value: unknown): string {
  return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? JSON.rawJSON(String(part)) : part));
}
