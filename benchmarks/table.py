"""``python -m benchmarks.table ROWS.json``: raw rows as the tables of docs/performance.md."""

import json
import sys
from pathlib import Path


def _milliseconds(seconds):
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"


def _target(target):
    text = f"{float(format(target['measured'], '.3g')):,g} {target['what']} ({target['goal']})"
    text = text.replace(" x ", "\N{MULTIPLICATION SIGN} ").replace(">= 0)", "at the memory limit)")
    return text if target["met"] else f"**missed: {text}**"


def lines(rows):
    yield "| job | ms | fastest peer, ms | targets |\n|---|--:|---|---|"
    for row in rows:
        if "error" not in row and "rates" not in row:
            peers = [peer for peer in row.get("peers", {}).items() if peer[0] != "one matrix"]  # which is our own
            name, seconds = min(peers, key=lambda peer: peer[1], default=("", None))
            peer = f"{name.replace('fastest', 'sum of the fastest')} {_milliseconds(seconds)}" if name else ""
            targets = [
                t for t in row["targets"] if not (t["met"] and t["what"] in ("extra MB", "x the time at a tenth"))
            ]
            yield f"| {row['job']} | {_milliseconds(row['seconds'])} | {peer} | {'; '.join(map(_target, targets))} |"


if __name__ == "__main__":
    print("\n".join(lines(json.loads(Path(sys.argv[1]).read_text())["rows"])))
