import numpy as np

from nextclick_models.base import deduplication


def test_a_repeat_is_known_for_a_whole_window_and_forgotten_after_two():
    tables = deduplication.empty_tables()
    prints = np.random.default_rng(0).integers(1, 2**63, 2 * deduplication.WINDOW, np.uint64)

    def repeated(some):
        found = np.empty(len(some), np.bool_)
        deduplication.mark_repeats(tables, some, found, True)
        return found

    assert not repeated(prints).any()
    assert repeated(prints[deduplication.WINDOW :]).all() and not repeated(prints[:9]).any()
