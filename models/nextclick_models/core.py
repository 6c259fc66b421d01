"""The built-in sources and the `learned` ranking, in one pass over a batch of visits."""

from typing import NamedTuple

from nextclick_models import content, keywords, neighbours, popularity, ranker, vectors
from nextclick_models.board import Board, clear, draw_shortlist
from nextclick_models.candidates import SHORTLIST, Asks, end, passes, put
from nextclick_models.compiled import ZERO, Array, Record, as_int, inner, kernel
from nextclick_models.content import Content
from nextclick_models.features import describe
from nextclick_models.neighbours import Neighbours
from nextclick_models.popularity import Popularity
from nextclick_models.ranker import Ranker
from nextclick_models.rows import Rows
from nextclick_models.vectors import Vectors
from nextclick_models.visits import MOVED, NEW_SESSION, SEARCH, TEACHES

# What an ask may want, as bits of its `outputs`. PRACTICE ranks only when the ranker can learn from it.
OUTPUTS = ("learned", "neighbours", "keywords", "content")
LEARNED, NEIGHBOURS, KEYWORDS, CONTENT, PRACTICE = range(len(OUTPUTS) + 1)


class Core(NamedTuple):
    neighbours: Neighbours
    keywords: Rows
    content: Content
    popularity: Popularity
    vectors: Vectors
    ranker: Ranker
    board: Board

    @classmethod
    def empty(cls, max_items: int) -> "Core":
        return cls(
            Neighbours.empty(max_items),
            keywords.empty(),
            Content.empty(max_items),
            Popularity.empty(max_items),
            Vectors.empty(max_items),
            Ranker.untrained(),
            Board.empty(max_items),
        )


@inner
def _strike_ineligible(board: Board, asks: Asks, ask: Record, viewed: int) -> None:
    board.rough[board.places[viewed]] = ZERO
    for index in range(ask.first_barred, ask.first_barred + ask.barred_count):
        board.rough[board.places[asks.barred[index]]] = ZERO
    if ask.mask:
        for place in range(1, board.size[0]):
            if not passes(asks, ask, board.items[place]):
                board.rough[place] = ZERO


@kernel
def run(core: Core, visits: Array, asks: Asks, item_count: int, proposals: Array, popular: Array) -> None:
    """Learns from each visit, then fills its row of `popular` and of each wanted output in `proposals`."""
    board, stats, facts = core.board, core.popularity.stats, core.content.facts[:item_count]
    for index in range(len(visits)):
        visit, ask = visits[index], asks.rows[index]
        teaches, searched = visit.flags & TEACHES != 0, visit.item == 0
        for after_search in (False, True):
            if visit.flags & NEW_SESSION:
                ranker.label(core.ranker, visit.slot, after_search, as_int(0), stats, core.vectors)
            elif teaches and visit.level and visit.item and (after_search or visit.flags & MOVED):
                ranker.label(core.ranker, visit.slot, after_search, as_int(visit.item), stats, core.vectors)
        neighbours.learn(core.neighbours, visit)
        vectors.learn(core.vectors, visit)
        keywords.learn(core.keywords, visit)
        content.learn(core.content, visit)
        popularity.learn(core.popularity, visit)

        lesson = teaches and visit.flags & (MOVED | SEARCH) != 0
        wanted = as_int(ask.outputs) | (lesson and ask.outputs >> PRACTICE & 1 != 0) << LEARNED
        if ask.top:
            popularity.best_eligible(core.popularity, facts, asks, ask, visit, popular[index])
        for output in range(len(OUTPUTS)):
            if not wanted >> output & 1:
                continue
            learned = output == LEARNED
            if learned:
                neighbours.propose_seen(visit, board)
                if searched:
                    keywords.propose(core.keywords, visit, board)
            first_neighbour = board.size[0]
            if learned or output == NEIGHBOURS:
                neighbours.propose(core.neighbours, visit, board)
            if learned:
                neighbours.propose_second_hand(core.neighbours, visit, board, first_neighbour)
                if not searched:
                    keywords.propose(core.keywords, visit, board)
            if output == KEYWORDS:
                keywords.propose_by_profile(core.keywords, visit, board)
            if learned or output == CONTENT:
                content.propose(core.content, visit, board)
            if learned:
                popularity.propose(core.popularity, board, visit.now, as_int(SHORTLIST + 1))
            _strike_ineligible(board, asks, ask, visit.item)
            size = draw_shortlist(board, as_int(1), as_int(SHORTLIST))
            if learned and size:
                sample = core.ranker.waiting[
                    ranker.take_seat(core.ranker, visit.slot, searched) if lesson else -1
                ]
                sample.size = size
                describe(sample, board, visit, core.neighbours, core.vectors, stats, facts)
                ranker.score(core.ranker.averaged, sample, core.ranker.activity)
            row = proposals[output, index]
            for lane in range(size):
                place = board.shortlist[lane]
                score = core.ranker.activity[ranker.SCORES, lane] if learned else board.rough[place]
                put(row, lane, board.items[place], score, board.reasons[place], board.causes[place])
            end(row, size)
            clear(board)
