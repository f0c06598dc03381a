"""Draws the speed-ups in the JSON of run.py as an SVG chart, for the README."""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

Row = dict[str, Any]

WIDTH, LEFT, RIGHT, TOP, PITCH, BAR = 720, 190, 56, 78, 19, 13
STYLE = """
svg { --ink: #1f2328; --faint: #59636e; --rule: #d8dee4; --paper: #fff; font: 12px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --ink: #e6edf3; --faint: #9198a1; --rule: #30363d; --paper: #0d1117 } }
.paper { fill: #fff; fill: var(--paper) }
text { fill: #1f2328; fill: var(--ink) }
.faint { fill: #59636e; fill: var(--faint) }
.rule { fill: #d8dee4; fill: var(--rule) }
.faster { fill: #4a90d9 }
.slower { fill: #e08a2e }
"""


def box(kind: str, x: float, y: float, width: float, height: float) -> str:
    return f'<rect class="{kind}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"/>'


def text(words: str, x: float, y: float, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {more}>{escape(words)}</text>'


def recorded_peer(row: Row) -> str:
    """The fastest peer's name, if its time is not from the same run."""
    peers = row.get("peers_us", {})
    fastest: str = min(peers, key=peers.get, default="")
    return fastest if "recorded" in fastest else ""


def draw(rows: list[Row]) -> str:
    """On a logarithmic axis, so that each bar starts at 1, where plugsmith and its peer are equal."""
    ratios = [1.0] + [row["speedup"] for row in rows]
    low, high = math.log2(min(ratios)) - 0.1, math.log2(max(*ratios, 2))

    def x_of(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    bottom = TOP + PITCH * len(rows)
    recorded = ", ".join(sorted(set(map(recorded_peer, rows)) - {""}))
    height = bottom + (30 if recorded else 12)
    title = "Speed-up over the fastest peer" + "".join(f", on an {row['gpu']}" for row in rows[:1] if "gpu" in row)
    parts = [
        f"<title>{escape(title)}</title><style>{STYLE}</style>",
        box("paper", 0, 0, WIDTH, height),
        text(title, 12, 24, 'font-size="15" font-weight="600"'),
        text("An orange bar is slower than its peer. The axis is logarithmic.", 12, 43, 'class="faint"'),
    ]
    for power in range(math.ceil(low), math.floor(high) + 1):
        parts.append(box("faint" if power == 0 else "rule", x_of(2**power) - 0.5, TOP - 6, 1, bottom - TOP + 6))
        parts.append(text(f"{2**power:g}\u00d7", x_of(2**power), TOP - 11, 'class="faint" text-anchor="middle"'))
    for index, row in enumerate(sorted(rows, key=lambda row: -row["speedup"])):
        y, speedup = TOP + PITCH * index, row["speedup"]
        start, end = sorted([x_of(1), x_of(speedup)])
        parts += [
            text(row["workload"] + (" †" if recorded_peer(row) else ""), LEFT - 8, y + 11, 'text-anchor="end"'),
            box("faster" if speedup >= 1 else "slower", start, y, end - start, BAR),
            text(f"{speedup:.{2 if speedup < 10 else 1}f}\u00d7", end + 6, y + 11),
        ]
    if recorded:
        parts.append(text(f"† The peer ran at another time: {recorded}", 12, height - 10, 'class="faint"'))
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="FILE.json", help="from run.py --json")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).resolve().parents[1] / "docs/speed.svg")
    arguments = parser.parse_args()
    try:
        rows = json.loads(arguments.results.read_text())
        rows = [row for row in rows if row["speedup"] is not None and "@" not in row["workload"]]  # Not nearby shapes
        chart = draw(rows) if rows else parser.error(f"{arguments.results} has no workload with a peer")
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{arguments.results}: expected rows with a workload and a speedup, but got {error!r}")
    arguments.output.write_text(chart, encoding="utf-8")


if __name__ == "__main__":
    main()
