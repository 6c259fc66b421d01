import numpy as np
import pytest
from numba import njit

from nextclick_models.base.arithmetic import exp2
from nextclick_models.base.candidates import PLACEMENT
from nextclick_models.base.compiled import kernel, packer
from nextclick_models.base.steps import STEP, TERM


def test_exp2_is_close():
    exponents = np.linspace(-30, 30, 999)
    computed = njit(lambda x: exp2(x))
    assert [computed(x) for x in exponents] == pytest.approx(2**exponents, rel=1e-5)


@pytest.mark.parametrize("dtype", [STEP, TERM, PLACEMENT])
def test_a_packed_record_reads_back_through_its_dtype(dtype):
    values = tuple(range(1, len(dtype) + 1))
    assert np.frombuffer(packer(dtype).pack(*values), dtype).tolist() == [values]


def test_a_numba_without_the_cache_stamp_is_refused(monkeypatch):
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile", lambda **_: object())
    with pytest.raises(ImportError, match="cache stamp"):
        kernel(lambda: 1)
