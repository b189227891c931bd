#!/usr/bin/env python3
"""A small engine to start your own from. docs/bench.md has the protocol.

    triplewire bench graphs --subscriptions 1000 --external "python3 examples/engine/engine.py"

It takes the queries of the `graphs` workload, which are triple patterns and nothing else. It asks
for events that are already entailed, so it needs no reasoner, and it backtracks over each query.
"""

import json
import re
import sys
import time
from collections import defaultdict

QUERY = re.compile(r"PREFIX : <(.*?)> ASK \{ (.*) \}")
TRIPLE = re.compile(r"(\?\w+) (a|:\w+) ([?:]\w+)")
TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"

Triple = tuple[str, ...]
Graph = dict[str, dict[str, list[str]]]


def parse_query(sparql: str) -> list[Triple]:
    """Its triples, ordered so that each starts at a variable that is bound, where one does."""
    query = QUERY.fullmatch(sparql)
    triples = [TRIPLE.fullmatch(text) for text in query[2].split(" . ")] if query else [None]
    if not query or not all(triples):
        raise ValueError(f"this example takes only queries of the workload `graphs`, not {sparql}")

    def expand(word: str) -> str:
        return TYPE if word == "a" else f"<{query[1]}{word[1:]}>" if word[0] == ":" else word

    left, ordered = [tuple(map(expand, found.groups())) for found in triples if found], []
    bound: set[str] = set()
    while left:
        triple = next((triple for triple in left if triple[0] in bound), left[0])
        left.remove(triple)
        ordered.append(triple)
        bound.update(triple)
    return ordered


def parse_event(n_triples: str) -> Graph:
    """The objects of each property and subject."""
    graph: Graph = defaultdict(lambda: defaultdict(list))
    for line in n_triples.split("\n")[:-1]:
        subject, prop, obj = line[:-2].split(" ", 2)
        graph[prop][subject].append(obj)
    return graph


def holds(triples: list[Triple], graph: Graph, bound: dict[str, str]) -> bool:
    if not triples:
        return True
    (subject, prop, obj), rest = triples[0], triples[1:]
    for start in [bound[subject]] if subject in bound else graph[prop]:
        for end in graph[prop].get(start, ()):
            wider = {**bound, subject: start}
            wanted = wider.setdefault(obj, end) if obj[0] == "?" else obj
            if end == wanted and holds(rest, graph, wider):
                return True
    return False


def reply(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def main() -> None:
    queries, error = {}, None
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if request["op"] == "start":
            reply(events="entailed")
        elif request["op"] == "subscribe":
            try:
                queries[request["number"]] = parse_query(request.get("sparql", ""))
            except ValueError as cause:
                error = error or str(cause)  # `subscribe` has no reply, so this waits for `loaded`.
        elif request["op"] == "loaded" and error:
            reply(error=error)
        elif request["op"] == "loaded":
            reply(subscriptions=len(queries))
        elif request["op"] == "event":
            start = time.perf_counter_ns()
            graph = parse_event(request["body"])
            parsed = time.perf_counter_ns()
            matches = [number for number, triples in queries.items() if holds(triples, graph, {})]
            end = time.perf_counter_ns()
            reply(matches=matches, candidates=len(queries), parse_ns=parsed - start, match_ns=end - parsed)


if __name__ == "__main__":
    main()
