"""The mathematics of nextclick: numpy and numba on integer ids."""
