"""Run the benchmarks, and put their figures and a chart on the page docs/benchmarks.md.

It starts PostgreSQL and Trino by itself, unless POSTGRES_URL and TRINO_URL name running ones.
"""

import argparse
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from html import escape

import harness
import servers

PAGE = harness.HERE.parent / "docs/benchmarks.md"
PARTS = ("wide", "large", "star", "files", "idle", "interfaces", "engines", "shapes", "ageing", "backfill")
DURABLE = {"shared_buffers": "1GB", "max_wal_size": "16GB"}


def figures(part: str) -> str:
    command = [sys.executable, harness.HERE / f"{part}.py"]
    if part == "engines" and "TRINO_URL" not in os.environ:
        command.insert(0, harness.HERE.parent / "scripts/trino")
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def chart(page: str) -> str:
    """Day 2 of the wide dimension, from the first rows of its two tables."""
    hand = re.search(r"rows, day 2 \|[^|]*\|[^|]*\| ([\d.]+) s", page)[1]
    rows, *cells = re.search(r"\| Day 2 \|.*\n.*\n\| (.*) \|", page)[1].split(" | ")
    seconds = {"By hand, with no checks": float(hand)}
    seconds |= {
        n: float(c.split()[0]) for n, c in zip(("Loadstone", "dbt", "dlt", "SQLMesh"), cells, strict=False) if " s" in c
    }
    marks = []
    for place, (name, value) in enumerate(seconds.items()):
        y, width = 48 + 32 * place, 400 * value / max(seconds.values())
        colour = "#1f6feb" if name == "Loadstone" else "#8c959f"
        marks.append(
            f'<text x="180" y="{y + 16}" text-anchor="end">{escape(name)}</text>'
            f'<rect x="190" y="{y}" width="{width:.0f}" height="22" fill="{colour}"/>'
            f'<text x="{198 + width:.0f}" y="{y + 16}">{value:.1f} s</text>'
        )
    title = f"A daily dump of {rows} into history: shorter is better"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{56 + 32 * len(seconds)}" role="img"'
            ' font-family="sans-serif" font-size="14" fill="#1f2328">',
            f'<title>{title}</title><rect width="100%" height="100%" fill="#fff"/>',
            f'<text x="16" y="26" font-weight="bold">{title}</text>',
            *marks,
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"some of {', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts
    os.environ["BENCHMARK_DATA"] = str(harness.DATA)
    needs_server = "POSTGRES_URL" not in os.environ and {"large", "engines", "shapes"} & set(parts)
    with servers.postgres(DURABLE) if needs_server else nullcontext() as url:
        os.environ.update({"POSTGRES_URL": url} if url else {})
        for part in parts:
            print(found := figures(part), flush=True)
            before, start, rest = PAGE.read_text().partition(f"<!-- {part} -->\n")
            PAGE.write_text(before + start + found + rest[rest.index("<!-- end -->") :])
    if "wide" in parts:
        PAGE.with_suffix(".svg").write_text(chart(PAGE.read_text()))


if __name__ == "__main__":
    main()
