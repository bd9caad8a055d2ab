// Rewrites the bundle so that unawaited.ts sees its async calls and timers, for which the engine has no hook.

/** @typedef {{ type: string, start: number, end: number, [child: string]: any }} Node */
/** @typedef {{ start: number, end: number, text: string }} Edit */

/**
 * Installs the hooks, which change nothing until the SDK replaces them. This code runs before any module, since some
 * keep their own reference to `setTimeout`, or call an async function as they load.
 */
const PRELUDE = `
  globalThis.TICKHOST_HOOKS = { watch: (promise) => promise };
  for (const name of ["setTimeout", "setInterval", "clearTimeout", "clearInterval", "queueMicrotask"]) {
    TICKHOST_HOOKS[name] = globalThis[name].bind(globalThis);
    globalThis[name] = (...args) => TICKHOST_HOOKS[name](...args);
  }
`;

/**
 * Turns `async function f(x) { … }` into `function f(x) { return TICKHOST_HOOKS.watch((async () => { … })()); }`.
 * Every line keeps its number.
 *
 * @param {string} code
 * @param {Node} program The syntax tree of `code`.
 * @param {(offset: number) => boolean} isExempt
 */
export function watchAsyncFunctions(code, program, isExempt) {
  /** @type {Edit[]} */
  const edits = [];

  /** @param {Node} node @param {Node} parent */
  function visit(node, parent) {
    const isWatched = node.async && !node.generator && !isExempt(node.start);
    const isBlock = isWatched && node.body.type === "BlockStatement";
    if (isWatched) {
      // A method's `async` stands before its name, outside the function's own node.
      const isMethod = parent.value === node && (parent.method || parent.type === "MethodDefinition");
      const keyword = code.indexOf("async", isMethod ? parent.start : node.start);
      edits.push({ start: keyword, end: keyword + "async".length, text: "" });
      const call = "TICKHOST_HOOKS.watch((async () => ";
      insert(node.body.start, isBlock ? `{ return ${call}` : `${call}(`);
    }
    for (const child of Object.values(node).flat()) {
      if (typeof child?.type === "string") visit(child, node);
    }
    if (isWatched) insert(node.body.end, isBlock ? ")()); }" : "))())");
  }

  /** @param {number} at @param {string} text */
  function insert(at, text) {
    edits.push({ start: at, end: at, text });
  }

  visit(program, program);
  let rewritten = PRELUDE.replaceAll("\n", "");
  let copied = 0;
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start)) {
    rewritten += code.slice(copied, start) + text;
    copied = end;
  }
  return rewritten + code.slice(copied);
}
