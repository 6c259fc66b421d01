import numpy as np
import pytest
from numba import njit

from nextclick_models.base import compiled
from nextclick_models.base.arithmetic import exp2
from nextclick_models.base.compiled import kernel, packer
from nextclick_models.base.specs import PLACEMENT
from nextclick_models.base.steps import STEP, TERM


def test_exp2_is_close():
    exponents = np.linspace(-30, 30, 999)
    computed = njit(lambda x: exp2(x))
    assert [computed(x) for x in exponents] == pytest.approx(2**exponents, rel=1e-5)


@pytest.mark.parametrize("dtype", [STEP, TERM, PLACEMENT])
def test_a_packed_record_reads_back_through_its_dtype(dtype):
    values = tuple(range(1, len(dtype) + 1))
    assert np.frombuffer(packer(dtype).pack(*values), dtype).tolist() == [values]


def test_a_change_to_any_model_file_starts_another_cache(monkeypatch):
    def cache_file(digest):
        monkeypatch.setattr(compiled, "_digest", lambda _: digest)
        return kernel(lambda: 1)._cache._impl.filename_base

    assert cache_file("one") != cache_file("other")


def test_a_compiler_option_that_numba_has_dropped_fails_loudly(monkeypatch):
    monkeypatch.setitem(compiled._OPTIONS, "_dropped", False)
    with pytest.raises(KeyError, match="_dropped"):
        kernel(lambda: 1)()
