// Finds slips: code that passes the type check and silently does something other than it seems to.

import { SyntaxKind } from "typescript/unstable/ast";
import { SignatureKind, TypeFlags } from "typescript/unstable/sync";

/** @typedef {import("typescript/unstable/sync").Checker} Checker */
/** @typedef {import("typescript/unstable/sync").Type} Type */
/** @typedef {import("typescript/unstable/ast").Node & Record<string, any>} Node */
/** @typedef {(node: Node) => string[]} SortsOf */

const SDK_CLASSES = ["Filter", "Column", "Instant", "Changed", "Failure"];
const EQUALITY = ["===", "!==", "==", "!="];
const ORDER = ["<", "<=", ">", ">="];
const PREDICATE_METHODS = ["filter", "find", "findIndex", "findLast", "findLastIndex", "some", "every"];

/** Why a test of each sort of value is a slip. */
const ALWAYS_TRUE = {
  Filter: "a filter is always true to JavaScript: use `and(a, b)`, `or(a, b)` or `not(a)`, and give it to `where`",
  Column: "a column is always true to JavaScript: make a filter of it, such as `column.eq(true)`",
  Changed: "the result of a write is always true: test its `count`",
  Promise: "a promise is always true: await it",
};

/**
 * The slips in a file, each with the node that it is at.
 *
 * @param {Node} file
 * @param {Checker} checker
 */
export function findSlips(file, checker) {
  /** @type {{ node: Node, message: string }[]} */
  const slips = [];
  /** @type {SortsOf} */
  const sortsOf = (node) => sortsIn(checker.getTypeAtLocation(node), checker);

  /** @param {Node} node */
  function visit(node) {
    const message = slipAt(node, sortsOf, checker);
    if (message) slips.push({ node, message });
    else node.forEachChild(visit);
  }

  visit(file);
  return slips;
}

/**
 * What a value of this type may be: one of `SDK_CLASSES`, or a word for another type that the rules know.
 *
 * @param {Type | undefined} type
 * @param {Checker} checker
 * @returns {string[]}
 */
function sortsIn(type, checker) {
  if (!type || type.flags & TypeFlags.Any) return ["any"];
  if (type.isUnionType()) return type.getTypes().flatMap((one) => sortsIn(one, checker));
  if (type.isIntersectionType()) return sortsIn(type.getTypes()[0], checker);
  if (type.flags & (TypeFlags.Undefined | TypeFlags.Null)) return ["nothing"];
  if (type.flags & TypeFlags.BigIntLike) return ["bigint"];
  if (!type.isObjectType()) return ["other"];
  if (checker.isArrayType(type)) return ["array"];
  const symbol = type.getSymbol();
  if (!symbol) return ["other"];
  const isSdkClass = SDK_CLASSES.includes(symbol.name) && /\/sdk\/\w+\.ts$/.test(symbol.declarations[0]?.path);
  return [isSdkClass || ["Promise", "Date"].includes(symbol.name) ? symbol.name : "other"];
}

/** @param {Node} node @param {SortsOf} sortsOf @param {Checker} checker */
function slipAt(node, sortsOf, checker) {
  switch (node.kind) {
    case SyntaxKind.BinaryExpression:
      return inOperator(node, sortsOf);
    case SyntaxKind.PrefixUnaryExpression:
      return node.operator === SyntaxKind.ExclamationToken && inCondition(node.operand, sortsOf);
    case SyntaxKind.IfStatement:
    case SyntaxKind.WhileStatement:
    case SyntaxKind.DoStatement:
      return inCondition(node.expression, sortsOf);
    case SyntaxKind.ConditionalExpression:
    case SyntaxKind.ForStatement:
      return node.condition && inCondition(node.condition, sortsOf);
    case SyntaxKind.CallExpression:
      return inPredicate(node, checker);
    case SyntaxKind.ExpressionStatement:
      return inStatement(node.expression, sortsOf);
  }
}

/** @param {Node} node @param {SortsOf} sortsOf */
function inOperator({ left, operatorToken, right }, sortsOf) {
  const operator = operatorToken.getText();
  if (["&&", "&&="].includes(operator)) {
    if (sortsOf(right).includes("Filter")) return "`a && b` drops `a` from the filter: write `and(a, b)`";
    return inCondition(left, sortsOf);
  }
  if (["||", "||="].includes(operator)) {
    const first = sortsOf(left);
    // `given || fallback` is right where `given` may be missing.
    const isOnFilters = !first.includes("nothing") && [...first, ...sortsOf(right)].includes("Filter");
    return isOnFilters ? "`a || b` drops `b` from the filter: write `or(a, b)`" : inCondition(left, sortsOf);
  }
  if (operator === "," && sortsOf(left).includes("Filter")) return "`(a, b)` drops `a`: write `and(a, b)`";
  if (![...EQUALITY, ...ORDER].includes(operator)) return undefined;
  return inComparison(operator, sortsOf(left), sortsOf(right));
}

/** @param {string} operator @param {string[]} left @param {string[]} right */
function inComparison(operator, left, right) {
  /** @param {(one: string[], other: string[]) => boolean} test */
  const eitherWay = (test) => test(left, right) || test(right, left);
  if (eitherWay((one) => one.every((sort) => sort === "nothing"))) return undefined;
  if (eitherWay((one, other) => one.includes("Column") && !other.includes("Column"))) {
    return `\`${operator}\` makes no filter: use the column's \`eq\`, \`ne\`, \`lt\`, \`le\`, \`gt\` or \`ge\``;
  }
  if (eitherWay((one) => one.includes("Instant"))) {
    return `\`${operator}\` cannot compare an Instant: compare \`micros\`, after \`Instant.from(date)\` for a Date`;
  }
  if (EQUALITY.includes(operator) && left.includes("Date") && right.includes("Date")) {
    return `\`${operator}\` does not compare the times of dates: compare their \`getTime()\``;
  }
  const isStrict = ["===", "!=="].includes(operator);
  if (isStrict && eitherWay((one, other) => one.includes("bigint") && other.includes("any"))) {
    return "a bigint never equals a number, which the untyped side may be: put that in `BigInt(…)`";
  }
}

/** @param {Node} node @param {SortsOf} sortsOf */
function inCondition(node, sortsOf) {
  const sorts = sortsOf(node);
  // An element may be missing, although its type does not say so.
  if (sorts.includes("nothing") || node.kind === SyntaxKind.ElementAccessExpression) return undefined;
  const sort = /** @type {keyof typeof ALWAYS_TRUE | undefined} */ (sorts.find((one) => one in ALWAYS_TRUE));
  if (sort) return ALWAYS_TRUE[sort];
  if (node.kind === SyntaxKind.CallExpression && sorts.includes("array")) {
    return "an array is always true, even an empty one: test its `length` or its items";
  }
}

/** @param {Node} call @param {Checker} checker */
function inPredicate({ expression, arguments: [predicate] }, checker) {
  if (!predicate || !PREDICATE_METHODS.includes(expression.name?.text)) return undefined;
  const type = checker.getTypeAtLocation(predicate);
  const [signature] = type ? checker.getSignaturesOfType(type, SignatureKind.Call) : [];
  const sorts = signature ? sortsIn(checker.getReturnTypeOfSignature(signature), checker) : [];
  if (sorts.includes("Promise")) return `\`${expression.name.text}\` awaits nothing, so every item passes: use a loop`;
  if (sorts.includes("Filter") && !sorts.includes("nothing")) return ALWAYS_TRUE.Filter;
}

/** @param {Node} expression @param {SortsOf} sortsOf */
function inStatement(expression, sortsOf) {
  const sorts = expression.kind === SyntaxKind.CallExpression ? sortsOf(expression) : [];
  // `list.pop()` and the like may also give undefined, and their result may well be dropped.
  if (sorts.length !== 1) return undefined;
  if (sorts[0] === "Failure") return "this failure has no effect: `throw` it";
  if (sorts[0] === "Filter") return "this filter has no effect: give it to `where`";
}
