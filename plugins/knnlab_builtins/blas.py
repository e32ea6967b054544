"""Linear algebra whose result does not depend on the number of threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

_ONE_AT_A_TIME = RLock()  # the limit on BLAS threads belongs to the whole process


@contextmanager
def one_thread() -> Iterator[None]:
    """Run BLAS and LAPACK on one thread, since their last bits depend on how many they have.

    Only libraries that are already imported are limited.
    """
    from threadpoolctl import threadpool_limits

    with _ONE_AT_A_TIME, threadpool_limits(1, "blas"):
        yield
