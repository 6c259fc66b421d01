"""Markov chains and click-stream trees, over the same counts.

Each kind of behaviour has a prefix tree. A node is a path of one to three items, and counts the item that
came next; item 0 stands for the start of a session. A path gets a node only once someone has taken it before.
A kind's chance of an item is smoothed, from the shortest path that matches to the longest:

    chance = (count + 2 · chance by the shorter path) / (total + 2)

Shortest of all are the counts of all kinds together, after the last item. So kinds differ only where their
visitors do, and pages that all pass through do not draw every session into one kind.

The kinds are fitted by online EM. After each move the session's belief in each kind follows from how well
that kind foresaw the item and the time on the page (E), and the move is counted in each by its share of the
squared beliefs (M). Squaring lets kinds part sooner.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import ONE, ZERO, as_int
from nextclick_models.base.compiled import Array, Float, Record, inline, inner, kernel, record
from nextclick_models.base.pool import CandidatePool, SourceInput, offer_row, take_shortlist
from nextclick_models.base.rows import add, count_of, total_of
from nextclick_models.base.steps import COUNTS, MOVED, session_record
from nextclick_models.methods.hashed_rows import HashedRows, Key, find, find_or_add

KINDS = ORDER = 3
MARKOV, BEST_PATH, TOP_PATHS = OUTPUTS = range(3)
CAME_NEXT, CAME_FIRST = range(2)

# `depth` is how many of the `last` items make a path with a node; 0 before the session's first step.
WALK = record(arrived="f8", last=("u4", ORDER), belief=("f4", KINDS), depth="u1")

_NODES = 1 << 19
_PSEUDO_COUNT = np.float32(2)
_UNSEEN = np.float32(1e-3)  # the chance of an item that no node has counted
_LEAST_SHARE = np.float32(0.1)  # a kind with less does not count the move
_DRIFT = np.float32(0.02)  # a visitor may change their kind
_STEPS_AHEAD = 4

Path = tuple[int, int, int]  # latest first


class PathTrees(NamedTuple):
    nodes: HashedRows
    stays: Array  # by node of one item: the mean of log2(1 + seconds on it)
    mixture: Array  # each kind's share of moves
    sessions: Array

    @classmethod
    def empty(cls) -> "PathTrees":
        nodes, mixture = HashedRows.empty(_NODES, 16), np.full(KINDS, 1 / KINDS, np.float32)
        return cls(nodes, np.zeros(len(nodes.keys), np.float32), mixture, np.zeros(1, np.int64))


@inline
def _key(kind: int, path: Path, length: int) -> Key:
    return kind * ORDER + length, path[0], path[1] * (length > 1), path[2] * (length > 2)


@inline
def _path(walk: Record) -> Path:
    return as_int(walk.last[0]), as_int(walk.last[1]), as_int(walk.last[2])


@inner
def _expect(paths: PathTrees, walk: Record, item: int, stay: Float, now: float) -> int:
    """Updates the beliefs. Returns the length of the longest path that the item has followed before."""
    rows, whole, followed = paths.nodes.rows, ZERO, 0
    count = total = ZERO
    for kind in range(KINDS):
        node = find(paths.nodes, _key(kind, _path(walk), 1))
        count, total = count + count_of(rows, node, item, now), total + total_of(rows, node, now)
    pooled = (count + _PSEUDO_COUNT * _UNSEEN) / (total + _PSEUDO_COUNT)
    for kind in range(KINDS):
        chance, timing = pooled, np.float32(0.5)
        for length in range(1, walk.depth + 1):
            node = find(paths.nodes, _key(kind, _path(walk), length))
            count = count_of(rows, node, item, now)
            chance = (count + _PSEUDO_COUNT * chance) / (total_of(rows, node, now) + _PSEUDO_COUNT)
            followed = max(followed, length) if count else followed
            if node and length == 1:
                timing = ONE / (ONE + (stay - paths.stays[node]) * (stay - paths.stays[node]) / np.float32(2))
        walk.belief[kind] *= max(chance * timing, np.float32(1e-20))
        whole += walk.belief[kind]
    for kind in range(KINDS):
        walk.belief[kind] = (ONE - _DRIFT) * walk.belief[kind] / whole + _DRIFT / KINDS
    return followed


@inner
def _maximise(paths: PathTrees, walk: Record, item: int, stay: Float, now: float) -> None:
    squares = ZERO
    for belief in walk.belief:
        squares += belief * belief
    for kind in range(KINDS):
        paths.mixture[kind] += np.float32(0.001) * (walk.belief[kind] - paths.mixture[kind])
        share = walk.belief[kind] * walk.belief[kind] / squares
        for length in range(1, walk.depth + 1 if share >= _LEAST_SHARE else 0):
            node = find_or_add(paths.nodes, _key(kind, _path(walk), length), now)
            add(paths.nodes.rows, node, item, share, now)
            if length == 1:
                weight = min(total_of(paths.nodes.rows, node, now), np.float32(20))
                paths.stays[node] += share / weight * (stay - paths.stays[node])


@inner
def _move(paths: PathTrees, walk: Record, state: Record) -> None:
    stay = np.float32(np.log2(1 + max(state.time - walk.arrived, 0.0))) if walk.last[0] else ZERO
    # The last item is unknown when the source started in mid-session, or the item has been forgotten.
    counts = state.flags & COUNTS != 0 and (walk.last[0] != 0 or state.clicks == 1)
    if counts and state.clicks == 1:
        # Kinds that began alike would stay alike: sessions lean towards each in turn.
        paths.sessions[0] += 1
        walk.belief[paths.sessions[0] % KINDS] *= np.float32(2)
    followed = _expect(paths, walk, state.item, stay, state.now)
    if counts:
        _maximise(paths, walk, state.item, stay, state.now)
    walk.last[2], walk.last[1], walk.last[0] = walk.last[1], walk.last[0], state.item
    walk.arrived, walk.depth = state.time, min(followed + 1, ORDER)


@inner
def _offer_node(
    paths: PathTrees, pool: CandidatePool, node: int, last: int, weight: Float, now: float
) -> None:
    reason = as_int(CAME_NEXT if last else CAME_FIRST)
    offer_row(pool, paths.nodes.rows, node, now, as_int(0), weight, np.float32(0.5), reason, last)


@inner
def _predict(paths: PathTrees, pool: CandidatePool, walk: Record, now: float) -> None:
    """`offer_row` divides by the total plus one, which the weights here undo."""
    path, rows, left_over, pooled = _path(walk), paths.nodes.rows, ZERO, _PSEUDO_COUNT
    for kind in range(KINDS):
        weight, total = walk.belief[kind], ZERO
        for length in range(walk.depth, 0, -1):
            node = find(paths.nodes, _key(kind, path, length))
            total = total_of(rows, node, now)
            _offer_node(paths, pool, node, path[0], weight * (total + ONE) / (total + _PSEUDO_COUNT), now)
            weight *= _PSEUDO_COUNT / (total + _PSEUDO_COUNT)
        left_over, pooled = left_over + weight, pooled + total
    for kind in range(KINDS):
        node = find(paths.nodes, _key(kind, path, 1))
        _offer_node(paths, pool, node, path[0], left_over * (total_of(rows, node, now) + ONE) / pooled, now)


@inner
def _longest_match(paths: PathTrees, kind: int, path: Path) -> tuple[int, int]:
    for length in range(ORDER, 0, -1):
        node = find(paths.nodes, _key(kind, path, length))
        if node and paths.nodes.rows.heads[node].size:
            return node, length
    return 0, 0


@inner
def _travel(paths: PathTrees, pool: CandidatePool, kind: int, path: Path, weight: Float, now: float) -> None:
    """Follows one tree along its most taken branches, offering each fork on the way."""
    rows = paths.nodes.rows
    for _ in range(_STEPS_AHEAD):
        node = _longest_match(paths, kind, path)[0]
        if node == 0:
            break
        _offer_node(paths, pool, node, path[0], weight, now)
        best = rows.cells[node, 0]
        for cell in rows.cells[node, : rows.heads[node].size]:
            best = cell if cell.slow > best.slow else best
        weight *= np.float32(0.8) * best.slow / (rows.heads[node].slow + ONE)
        path = as_int(best.item), path[0], path[1]


@inner
def _match(paths: PathTrees, pool: CandidatePool, walk: Record, now: float) -> None:
    """The best match has the most belief in its kind times items in common."""
    best, most = 0, 0.0
    for kind in range(KINDS):
        fit = walk.belief[kind] * _longest_match(paths, kind, _path(walk))[1]
        if fit > most:
            best, most = kind, fit
    _travel(paths, pool, as_int(best), _path(walk), ONE, now)


@kernel
def run(batch: SourceInput, paths: PathTrees, walks: Array, rows: Array) -> None:
    states, _, wanted, pool = batch
    start = (as_int(0), as_int(0), as_int(0))
    for index in range(len(states)):
        state = states[index]
        walk = session_record(walks, state)
        if walk.depth == 0:
            walk.depth = 1
            for kind in range(KINDS):
                walk.belief[kind] = paths.mixture[kind]
        if state.flags & MOVED:
            _move(paths, walk, state)
        if wanted[index]:
            _predict(paths, pool, walk, state.now)
            take_shortlist(batch, index, rows[MARKOV, index])
            _match(paths, pool, walk, state.now)
            take_shortlist(batch, index, rows[BEST_PATH, index])
            for kind in range(KINDS):
                _travel(paths, pool, kind, start, paths.mixture[kind], state.now)
            take_shortlist(batch, index, rows[TOP_PATHS, index])
