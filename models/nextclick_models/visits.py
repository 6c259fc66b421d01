"""What the models know of one visitor at one moment.

The engine turns events into steps. `follow` applies each step to its visitor's record and copies the
result out, so every source sees a batch exactly as it would see the events one by one.
"""

from nextclick_models.compiled import Array, Record, as_int, inner, kernel, record

TRAIL = 32
TERMS = 16
MOST_RUNS = 3  # a session's later returns to one item teach nothing
MOST_CLICKS_A_SEARCH = 10

# What a step is.
TEACHES = 1  # the models may learn from it
NEW_SESSION = 2
NEW_VISITOR = 4
SEARCH = 8  # brings new terms
DISMISS = 16
SEEN_BEFORE = 32  # the session has had this item
PASSING = 64  # colours this answer only, and leaves the visitor's record alone
CONTINUES = 128  # a further item of the same passing event
WEEKEND = 256
CLOSES = 512  # the session is over
# What `follow` finds it to be.
MOVED = 1024  # a click on another item than the last
COUNTS = 2048  # a click that adds to its item's counts
COUNTS_FOR_SEARCH = 4096

# Kinds of term. All but the first belong to the latest search, and all but the first two learn from it.
EARLIER, EQUAL_FACET, QUERY, WORD, FACET, STEM = range(6)

STEP = record(time="f8", slot="u4", item="u4", flags="u2", level="u1", term_count="u1", first_term="u4")
TERM = record(keyword="u4", code="u4", weight="f4", kind="u4")

VISIT = record(
    now="f8",  # the models' clock, which never runs back
    time="f8",
    slot="u4",
    item="u4",  # of this step, or 0
    flags="u2",
    level="u1",  # of this step in the funnel, or 0
    size="u1",  # of the trail
    current="u1",  # how much of the trail's front is this session's
    term_count="u1",
    clicks="u2",  # moves in this session
    searches="u2",
    since_search="u2",
    sessions="u2",  # before this one
    gap="f4",  # seconds from the move or search before
    # The trail: distinct items, latest first.
    items=("u4", TRAIL),
    seen_at=("u4", TRAIL),
    hits=("u1", TRAIL),  # clicks in the item's latest session
    runs=("u1", TRAIL),  # the same, counting repeats in a row once
    levels=("u1", TRAIL),
    visits=("u1", TRAIL),  # sessions that had the item
    keywords=("u4", TERMS),
    codes=("u4", TERMS),
    weights=("f4", TERMS),
    kinds=("u1", TERMS),
)


@inner
def _copy_entry(visit: Record, to: int, source: int) -> None:
    visit.items[to], visit.seen_at[to] = visit.items[source], visit.seen_at[source]
    visit.hits[to], visit.runs[to] = visit.hits[source], visit.runs[source]
    visit.levels[to], visit.visits[to] = visit.levels[source], visit.visits[source]


@inner
def _remove(visit: Record, place: int) -> None:
    visit.size -= 1
    visit.current -= place < visit.current
    for later in range(place, visit.size):
        _copy_entry(visit, later, later + 1)


@inner
def _find(visit: Record, item: int) -> int:
    place = 0
    while place < visit.size and visit.items[place] != item:
        place += 1
    return place


@inner
def _click(visit: Record) -> None:
    place = _find(visit, visit.item)
    hits, runs, level, visits = 0, 0, 0, 1
    if place < visit.current:
        hits, runs, level = visit.hits[place], visit.runs[place], visit.levels[place]
        visits = visit.visits[place]
    else:
        if place < visit.size:
            visits += visit.visits[place]
        if visit.flags & SEEN_BEFORE:  # it fell off the trail, and its count with it
            runs = MOST_RUNS
    moved = place > 0 or visit.current == 0
    if place >= visit.current:
        visit.current = min(visit.current + 1, TRAIL)
    if place == visit.size:
        visit.size = min(visit.size + 1, TRAIL)
    for later in range(min(place, TRAIL - 1), 0, -1):
        _copy_entry(visit, later, later - 1)
    fresh = moved or visit.since_search == 0
    runs += fresh
    visit.items[0], visit.seen_at[0] = visit.item, max(visit.time, 0.0)
    visit.hits[0], visit.runs[0] = min(hits + 1, 255), min(runs, 255)
    visit.levels[0], visit.visits[0] = max(level, visit.level), min(visits, 255)
    if moved:
        visit.flags |= MOVED
        visit.clicks = min(visit.clicks + 1, 60000)
    if visit.flags & TEACHES and ((fresh and runs <= MOST_RUNS) or 0 < level < visit.level):
        visit.flags |= COUNTS
        if visit.since_search < MOST_CLICKS_A_SEARCH:
            visit.flags |= COUNTS_FOR_SEARCH
    visit.since_search = min(visit.since_search + fresh, 60000)


@inner
def _apply(visit: Record, step: Record, terms: Array) -> None:
    visit.slot, visit.item, visit.flags, visit.level = step.slot, step.item, step.flags, step.level
    if step.flags & NEW_VISITOR:
        visit.size, visit.sessions, visit.time = 0, 0, step.time
    elif step.flags & NEW_SESSION:
        visit.sessions = min(visit.sessions + 1, 60000)
    if step.flags & NEW_SESSION:
        visit.current, visit.term_count, visit.clicks, visit.searches, visit.since_search = 0, 0, 0, 0, 0
    visit.gap = max(step.time - visit.time, 0.0)
    visit.time = step.time
    if step.flags & SEARCH:
        visit.searches = min(visit.searches + 1, 60000)
        visit.since_search, visit.term_count = 0, step.term_count
        for place in range(step.term_count):
            term = terms[step.first_term + place]
            visit.keywords[place], visit.codes[place] = term.keyword, term.code
            visit.weights[place], visit.kinds[place] = term.weight, term.kind
    if step.flags & DISMISS:
        place = _find(visit, step.item)
        if place < visit.size:
            _remove(visit, place)
    elif step.item:
        _click(visit)


@kernel
def follow(visitors: Array, clock: Array, steps: Array, terms: Array, visits: Array) -> None:
    for index in range(len(steps)):
        step = steps[index]
        if step.flags & CONTINUES:
            visits[index] = visits[index - 1]
        else:
            visits[index] = visitors[step.slot]
        _apply(visits[index], step, terms)
        if step.flags & TEACHES and not step.flags & CLOSES:
            clock[0] = max(clock[0], step.time)
        visits[index].now = clock[0]
        if not step.flags & PASSING:
            visitors[step.slot] = visits[index]


@kernel
def drop_from_trails(visitors: Array, dead: Array) -> None:
    for slot in range(len(visitors)):
        visitor = visitors[slot]
        for place in range(as_int(visitor.size) - 1, -1, -1):
            if dead[visitor.items[place]]:
                _remove(visitor, place)
