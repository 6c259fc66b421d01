"""Splits a session's latest items into the goals that the visitor pursues side by side.

Two items serve one goal if their content is alike or, where either has no content, if they are paired.
"""

import numpy as np

from nextclick_models.base.arithmetic import ZERO
from nextclick_models.base.compiled import Array, Record, inner, kernel
from nextclick_models.methods.interest import LATEST
from nextclick_models.methods.similar import likeness

ALIKE = np.float32(0.3)
NO_GOAL = 255

_SHARE_OF_BEST = np.float32(0.25)  # a weaker pair may come from other visitors' own mixed sessions


@inner
def _paired(pairs: Array, one: int, other: int) -> bool:
    best = found = ZERO
    for pair in pairs:
        if pair.item == 0:
            break
        if pair.cause == one:
            best = max(best, pair.score)
            found = pair.score if pair.item == other else found
    return bool(found > _SHARE_OF_BEST * best)


@inner
def _serve_one_goal(state: Record, facts: Array, pairs: Array, first: int, second: int) -> bool:
    one, other = state.items[first], state.items[second]
    if facts[one].described and facts[other].described:
        return bool(likeness(facts[one], facts[other]) >= ALIKE)
    return _paired(pairs, one, other) or _paired(pairs, other, one)


@kernel
def split(states: Array, wanted: Array, facts: Array, pairs: Array, goals: Array) -> None:
    """Gives each of the latest items the place of the latest item of its goal: 0 for the current goal."""
    for index in range(len(states)):
        state, goal = states[index], goals[index]
        for place in range(min(state.current, LATEST) if wanted[index] else 0):
            goal[place] = place
            for later in range(place):
                if goal[later] != goal[place] and _serve_one_goal(state, facts, pairs[index], later, place):
                    kept, merged = min(goal[later], goal[place]), max(goal[later], goal[place])
                    for each in range(place + 1):
                        goal[each] = kept if goal[each] == merged else goal[each]
