export const range = (length, item) => Array.from({ length }, (_, i) => item(i));

export function split(items, size) {
  return range(Math.ceil(items.length / size), (i) => items.slice(i * size, (i + 1) * size));
}

export function percentile(values, p) {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * p) - 1];
}
