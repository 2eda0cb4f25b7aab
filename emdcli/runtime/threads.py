"""Thread pools for work that calls torch."""

from concurrent.futures import ThreadPoolExecutor

import torch


def create_torch_pool(worker_count: int) -> ThreadPoolExecutor:
    """Return a pool whose threads use the caller's number of torch threads.

    OpenMP and MKL keep that number per thread, so a new thread would otherwise use every core.
    """
    return ThreadPoolExecutor(
        worker_count, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)
    )
