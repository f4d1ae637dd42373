"""The tracker's inner loops are compiled: NumPy spends most of its time getting to such small data.

Each has a signature, so that it is compiled on import and no frame waits for it. The cache is
renewed only when the function's own file changes, so pass it what may change in another.
"""

from functools import partial

import numba

compiled = partial(numba.njit, cache=True, error_model="numpy")
