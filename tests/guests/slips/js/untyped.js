// Gets a slip past the type check, as an untyped payload or package would.

/** @type {(value: unknown) => any} */
export const untyped = (value) => value;
