"""Lineage and traces, for people."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from loadstone.cli.data import as_text
from loadstone.model.errors import plural
from loadstone.model.printable import printable

if TYPE_CHECKING:
    from loadstone.explain.lineage import Lineage
    from loadstone.explain.trace.findings import Hop

_MOST_LISTED = 3
_WIDEST_VALUE = 60


def lineage_tree(found: "Lineage") -> None:
    sources, targets = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for edge in found.upstream:
        sources[edge.target].append(edge.source)
    for edge in found.downstream:
        targets[edge.source].append(edge.target)
    for verb, neighbours in (("comes from", sources), ("feeds", targets)):
        _say(f"{found.subject} {verb}{'' if neighbours else ' nothing else'}")
        for line in _branches(found.subject, neighbours):
            _say(line)
    for note in found.notes:
        _say(note)


def _branches(root: str, neighbours: Mapping[str, list[str]]) -> Iterator[str]:
    seen, waiting = set(), [(root, "", "")]
    while waiting:
        name, twig, indent = waiting.pop()
        further = neighbours.get(name, [])
        if twig:
            yield f"{twig}{name}{' (see above)' if further and name in seen else ''}"
        for place, other in enumerate(() if name in seen else reversed(further)):
            waiting.append((other, indent + ("├─ " if place else "└─ "), indent + ("│  " if place else "   ")))
        seen.add(name)


def lineage_mermaid(found: "Lineage") -> None:
    edges = dict.fromkeys((edge.source, edge.target) for edge in (*found.upstream, *found.downstream))
    names = dict.fromkeys([found.subject, *(name for edge in edges for name in edge)])
    nodes = {name: f"n{number}" for number, name in enumerate(names)}
    print("flowchart LR")
    for name, node in nodes.items():
        label = re.sub(r"[^\w. ]", lambda sign: f"#{ord(sign[0])};", name)
        print(f'  {node}["{label}"]')
    for source, target in edges:
        print(f"  {nodes[source]} --> {nodes[target]}")
    print("  style n0 stroke-width:3px")


def trace(hops: list["Hop"]) -> None:
    for hop in hops:
        rows = "any of its rows" if hop.rows is None else plural(hop.rows, "row")
        if hop.readers:
            print()
        _say(f"{hop.table}: {rows}" + (f" behind {', '.join(hop.readers)}" if hop.readers else ""))
        for line in (*_rows(hop), *_warnings(hop), *_origins(hop), *hop.notes):
            _say(f"  {line}")


def _rows(hop: "Hop") -> Iterator[str]:
    if not hop.examples:
        return
    stamps = [name for name in ("load", "delivery") if any(getattr(row, name) for row in hop.examples)]
    grid = [[*hop.examples[0].values, *(f"({name})" for name in stamps)]]
    for row in hop.examples:
        grid.append([*map(_value, row.values.values()), *(_one_line(str(getattr(row, n) or "")) for n in stamps)])
    widths = [max(map(len, cells)) for cells in zip(*grid, strict=True)]
    yield from ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in grid)
    if more := (hop.rows or 0) - len(hop.examples):
        yield f"and {more:,} more"


def _warnings(hop: "Hop") -> Iterator[str]:
    for row in hop.changes:
        now = "is gone" if row.now is None else f"now has {_pairs(row.now)}"
        yield f"! changed since: {_pairs(row.key)} {f'had {_pairs(row.then)}, and ' if row.then else ''}{now}"
    if more := hop.changed - len(hop.changes):
        yield f"! changed since: {more:,} more"
    for each in hop.unmatched:
        match = "match" if each.by == "join" else "single match"
        sought = f": {'; '.join(map(_pairs, each.examples))}" if each.examples else ""
        yield f"! no {match} in {each.table} ({each.by}) for {plural(each.rows, 'row')}{sought}"


def _origins(hop: "Hop") -> Iterator[str]:
    for load in hop.loads[:_MOST_LISTED]:
        when = f" at {load.at:%Y-%m-%d %H:%M}" if load.at else ""
        source = f" from {_few(load.deliveries)}" if load.deliveries else ""
        what = f"as of load {load.load}" if load.rows is None else f"load {load.load} wrote {plural(load.rows, 'row')}"
        yield what + when + source
    if len(hop.loads) > _MOST_LISTED:
        yield f"and {plural(len(hop.loads) - _MOST_LISTED, 'more load')}"
    for each in hop.definitions:
        file = each.file + ("" if each.is_current else " as it was then") if each.file else "a former declaration"
        facts = [file, each.authorship and f"commit {each.authorship}", each.owner and f"owner {each.owner}"]
        yield f"defined by {', '.join(filter(None, facts))}"


def _few(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {_value(value)}" for name, value in values.items())


def _value(value: Any) -> str:
    text = "NULL" if value is None else _one_line(as_text(value)) or "''"
    return text if len(text) <= _WIDEST_VALUE else text[: _WIDEST_VALUE - 1] + "…"


def _one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")


def _say(line: str) -> None:
    print(_one_line(line))
