"""Reproduces every figure in the docs: `python -m bench [NAME ...]`, or `make bench`.

Each benchmark also runs alone, as `python -m bench.NAME`, and says under --help what it takes.
"""

import subprocess
import sys
import time

BENCHMARKS = [
    "versus --sdk",
    "versus --sdk --postgres",
    "scale",
    "scale --postgres",
    "dispatch",
    "spawn",
    "gateway",
    "file_tools",
    "checkpoint",
    "callbacks",
    "long_run",
    "waiting",
    "fairness",
    "budgets",
    "budgets --postgres",
    "kills",
    "kills --postgres",
    "cluster",
    "history",
    "console",
    "cli_start",
    "cli_start --files 500",
]


def main(names: list[str]) -> str | None:
    known = dict.fromkeys(line.split()[0] for line in BENCHMARKS)
    if unknown := set(names) - known.keys():
        return f"No such benchmark: {', '.join(unknown)}. There are: {', '.join(known)}."
    failed = []
    for line in BENCHMARKS:
        name, *arguments = line.split()
        if name in (names or known):
            print(f"\n## python -m bench.{line}", flush=True)
            began = time.monotonic()
            if subprocess.run([sys.executable, "-m", f"bench.{name}", *arguments]).returncode:
                failed.append(line)
            print(f"({time.monotonic() - began:.0f} s)", flush=True)
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
