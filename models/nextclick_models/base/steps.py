"""A step is one event, or one item of it, as numbers. A state is what is known of its visitor just after."""

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, Record, inline, record

RECENT_ITEMS = 32
TERMS = 16
WORDS = 16

# Where a list is shown. Each has its own ranker.
PLACEMENTS = ("item", "search", "home", "cart", "results")
ITEM_PAGE, SEARCH_PAGE, HOME, CART, RESULTS = range(len(PLACEMENTS))
PURCHASE = 6  # the funnel step

# What a step is.
TEACHES = 1  # the models may learn from it
NEW_SESSION = 2
NEW_VISITOR = 4
SEARCH = 8  # brings new terms
DISMISS = 16
SEEN_BEFORE = 32  # the session has had this item
PASSING = 64  # affects this answer only, and leaves the visitor's stored state alone
CONTINUES = 128  # a further item of the same passing event
WEEKEND = 256
CLOSES = 512  # the session is over
# What `History.follow` finds it to be.
MOVED = 1024  # a click on another item than the last
COUNTS = 2048  # a click that adds to its item's counts
COUNTS_FOR_SEARCH = 4096
# More of what a step is.
TRAINS = 1 << 13  # the first step of an event that the rankers may learn from
JOINS_USER = 1 << 14  # the device takes in its user's history
NEW_USER = 1 << 15  # `user_slot` was someone else's
NEW_BUYER = 1 << 16  # `buyer` was someone else's
ORDERS = 1 << 17  # `listed` is the session's order, with this event's lines first
AFTER_RESULTS = 1 << 18  # `listed` is the page of results that the click follows
ONLY_ASKS = 1 << 19  # the state stays as the step before left it
IS_EXAMPLE = 1 << 20  # of a state: it is ranked to train on, and not to answer

# Kinds of term. All but the first belong to the latest search, and all but the first two learn from it.
EARLIER, EQUAL_FACET, QUERY, WORD, FACET, STEM = range(6)

STEP = record(
    time="f8",
    slot="u4",
    item="u4",
    flags="u4",
    level="u1",
    user_slot="u4",  # 0 unless a user is signed in
    buyer="u4",  # 0 for someone who has bought nothing
    placement="u1",  # 0 where the state decides
    term_count="u1",
    word_count="u1",  # the words follow the terms, as their codes
    first_term="u4",
    first_listed="u4",  # among the batch's listed items: a cart, an order or results
    listed_count="u2",
    event_lines="u2",  # at an event's first step, the steps that follow with its other items
)
TERM = record(keyword="u4", code="u4", weight="f4", kind="u4")

SESSION_STATE = record(
    now="f8",  # the models' clock, which never runs back
    counted_at="f8",  # the time that its counts decay from: earlier than `now` for a click that came late
    time="f8",
    started="f8",  # this session
    slot="u4",
    item="u4",  # of this step, or 0
    flags="u4",
    level="u1",  # of this step in the funnel, or 0
    size="u1",  # how many recent items there are
    current="u1",  # how many of them, from the first, are this session's
    term_count="u1",
    clicks="u2",  # moves in this session
    searches="u2",
    since_search="u2",
    sessions="u2",  # before this one
    gap="f4",  # seconds from the move or search before
    # The recent items: distinct, latest first.
    items=("u4", RECENT_ITEMS),
    seen_at=("u4", RECENT_ITEMS),
    hits=("u1", RECENT_ITEMS),  # clicks in the item's latest session
    runs=("u1", RECENT_ITEMS),  # the same, counting repeats in a row once
    levels=("u1", RECENT_ITEMS),
    item_sessions=("u1", RECENT_ITEMS),  # sessions that had the item
    keywords=("u4", TERMS),
    codes=("u4", TERMS),
    weights=("f4", TERMS),
    kinds=("u1", TERMS),
    word_count="u1",
    words=("u4", WORDS),  # the latest query, as terms of the text index
)


@inline
def session_record(records: Array, state: Record) -> Record:
    """The session's record by slot, blank when a session begins. The last of `records` must stay blank.

    A passing step gets a copy in slot 0, so that it leaves no trace.
    """
    slot = as_int(0 if state.flags & PASSING else state.slot)
    if state.flags & NEW_SESSION:
        records[slot] = records[len(records) - 1]
    elif state.flags & PASSING and not state.flags & CONTINUES:
        records[slot] = records[state.slot]
    return records[slot]
