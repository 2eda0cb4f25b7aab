"""The thread-pool map."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def map_ordered[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    worker_count: int,
    *,
    create_pool: Callable[[int], ThreadPoolExecutor] = ThreadPoolExecutor,
    wait_on_exit: bool = False,
    max_pending: int | None = None,
) -> Iterator[Result]:
    """Yield `function(item)` in the order of `items`.

    Args:
        worker_count: the number of threads. With 1, the calls run on the calling thread.
        create_pool: builds the pool from `worker_count`; `create_torch_pool` for calls that use torch.
        wait_on_exit: after an error or interrupt, wait for running calls. Pending ones are always cancelled.
        max_pending: the number of calls submitted ahead; by default 2 × `worker_count`.
    """
    if worker_count <= 1:
        yield from map(function, items)
        return
    pool = create_pool(worker_count)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (max_pending or 2 * worker_count):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=wait_on_exit, cancel_futures=True)
