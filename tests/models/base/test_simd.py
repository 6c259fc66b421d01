import numpy as np

from nextclick_models.base.simd import aligned_zeros
from nextclick_models.signals.popularity import STATS


def test_aligned_arrays_begin_on_a_cache_line():
    for count in range(1, 20):
        for shape, dtype in ((count, 3), np.float32), ((count,), STATS):
            array = aligned_zeros(shape, dtype)
            assert array.ctypes.data % 64 == 0 and array.flags.c_contiguous
            assert np.array_equal(array, np.zeros(shape, dtype))
