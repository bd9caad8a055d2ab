"""Refuses slips: mistakes in the source that cannot be noticed in a run. build.py runs this on the project's files."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

FAILURES = {"Retry", "Snooze", "Dead", "Permanent", "blame"}


def called_name(node: ast.AST) -> str | None:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return None


def slips_in(tree: ast.AST) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        match node:
            # The last operand is never asked for its truth, so `N is not None and N.lt(5)` is just `N.lt(5)`.
            case ast.keyword("where", ast.BoolOp(ast.And())):
                yield node.lineno, "`a and b` drops `a` from the filter: write `a & b`"
            case ast.Expr(call) if called_name(call) in FAILURES:
                yield node.lineno, "this failure has no effect: `raise` it"


def main(files: list[str]) -> int:
    status = 0
    for file in files:
        try:
            tree = ast.parse(Path(file).read_bytes(), file)
        except SyntaxError as error:
            # The component's Python may be newer than this one, so the build decides whether the file is valid.
            print(f"{file}:{error.lineno}: warning: not checked for slips: {error.msg}", file=sys.stderr)
            continue
        for line, message in sorted(slips_in(tree)):
            print(f"{file}:{line}: error: {message}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
