"""Kleinberg's HITS: a good hub links to good authorities, and good hubs link to a good authority."""

import numpy as np

from nextclick_models.base.compiled import Array

_ROUNDS = 16  # as a power of two, so that squaring the matrix gets there


def hubs_and_authorities(links: Array) -> tuple[Array, Array]:
    """`links[a, b]` is 1 where a links to b, and some page must. The best of each kind scores 1.

    Page 0 links to 2 and 3, and page 1 to 2 alone:

    >>> links = np.zeros((4, 4))
    >>> links[0, 2] = links[0, 3] = links[1, 2] = 1
    >>> [scores.round(2).tolist() for scores in hubs_and_authorities(links)]
    [[1.0, 0.62, 0.0, 0.0], [0.0, 0.0, 1.0, 0.62]]
    """
    hubs = np.linalg.matrix_power(links @ links.T, _ROUNDS).sum(axis=1)
    authorities = hubs @ links
    return hubs / hubs.max(), authorities / authorities.max()
