import resource
from contextlib import contextmanager


@contextmanager
def files_limited_to(size):
    """Writing past `size` bytes then fails as it does on a full disk, with another errno."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
