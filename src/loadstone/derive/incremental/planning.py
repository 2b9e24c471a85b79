"""Choosing a plan for a query."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from loadstone.derive.incremental.plans.additive import AdditivePlan
from loadstone.derive.incremental.plans.recompute import Plan
from loadstone.derive.incremental.plans.top import TopPlan
from loadstone.derive.incremental.reading.queries import read
from loadstone.derive.incremental.tree import node
from loadstone.derive.incremental.tree.node import Unsupported
from loadstone.derive.incremental.tree.selects import Partitioned, Top
from loadstone.derive.incremental.tree.sources import Input
from loadstone.model.types import Columns
from loadstone.sql.query import Query


def plan(
    query: Query,
    views: Mapping[str, Query],
    inputs: Mapping[str, Input],
    outputs: Columns,
    key: Sequence[str],
    stored: str | None = None,
    is_frugal: bool = False,
) -> Plan | str:
    """How to bring a query's result up to date, or why it has to be computed in full.

    `outputs` names and types the result's columns by position. `stored` is a relation with those columns that
    holds exactly the query's last result, if there is one. Only with it can sums be added to, a LIMIT be kept up,
    or the cost of a refresh be weighed against the size of the result. `is_frugal` asks for few statements.
    """
    try:
        root = read(query, views, inputs)
        if len(root.columns) != len(outputs):
            return "its columns cannot be told from its text"
        if isinstance(root, Top):
            return TopPlan(root, outputs, key, stored)
        if is_frugal and all(each.size < node.LARGE_TABLE for each in inputs.values()):
            with suppress(Unsupported):
                return Plan(root, outputs, key, stored)
        if isinstance(root, Partitioned) and stored:
            with suppress(Unsupported):
                return AdditivePlan(root, outputs, key, stored)
        return Plan(root, outputs, key, stored)
    except Unsupported as reason:
        return str(reason)
    except RecursionError:
        return "it is nested too deeply"
