"""`python3 build.py` writes plugin.wasm, and `python3 build.py check` lints and type-checks. The tools go in .venv."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUILDER = ["componentize-py==0.25.1"]
CHECKERS = [
    "ruff==0.17.8",
    "mypy==2.5.0",
    # What mypy needs.
    "ast-serialize==0.13.1",
    "librt==0.17.0",
    "mypy-extensions==1.2.0",
    "pathspec==1.1.1",
    "typing-extensions==4.16.0",
]
WORLD = ["-d", "wit", "-d", "tickhost/world.wit", "-w", "tickhost:python/plugin"]

PROJECT = Path(__file__).absolute().parent  # Not resolved, since this file may be a link.
VENV = PROJECT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, cwd=PROJECT, env={**os.environ, "VIRTUAL_ENV": str(VENV)}).returncode:
        sys.exit(status)


def install(packages: list[str]) -> None:
    if not shutil.which("pip", path=BIN):
        run(sys.executable, "-m", "venv", VENV)
    own = ["-r", "requirements.txt"] if (PROJECT / "requirements.txt").exists() else []
    run(BIN / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages, *own)


def digest(root: Path) -> str:
    """Stands for a file, or for all those in a folder."""
    files = sorted(path for path in [root, *root.rglob("*")] if path.is_file())
    parts = [(str(path.relative_to(root)), hashlib.sha256(path.read_bytes()).digest()) for path in files]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def refuse_slips(sources: Path) -> None:
    files = [path.relative_to(sources) for path in sorted(sources.rglob("*.py"))]
    # `-P` keeps the wrapper's `json` and `http` from hiding the standard library's.
    run(sys.executable, "-P", "tickhost/_slips.py", *(file for file in files if file.parts[0] != "tickhost"))


def build() -> None:
    wasm, stamp = PROJECT / "plugin.wasm", VENV / "built"
    with tempfile.TemporaryDirectory() as scratch:
        # componentize-py reads the sources from a sandbox, which follows no link that leads out of it.
        sources = Path(scratch, "sources")
        shutil.copytree(PROJECT, sources, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.wasm", "scenarios"))
        # No two builds are alike, so a needless one would make the host compile it again.
        inputs = digest(sources)
        if stamp.exists() and stamp.read_text() == inputs + digest(wasm):
            return
        refuse_slips(sources)
        install(BUILDER)
        run(BIN / "componentize-py", "--quiet", *WORLD, "componentize", "tickhost._world", "-p", sources, "-o", wasm)
        stamp.write_text(inputs + digest(wasm))


def check() -> None:
    install(BUILDER + CHECKERS)
    shutil.rmtree(VENV / "bindings", ignore_errors=True)
    run(BIN / "componentize-py", "--quiet", *WORLD, "bindings", VENV / "bindings")
    # The package is named in case it is a link, which ruff would pass over.
    run(BIN / "ruff", "check", ".", "tickhost/")
    run(BIN / "ruff", "format", "--check", ".", "tickhost/")
    run(BIN / "mypy", "--strict", ".")


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["check"]):
        sys.exit(__doc__)
    check() if sys.argv[1:] else build()
