import pytest
import threadpoolctl
import torch

from emdcli.runtime.threads import create_torch_pool


def get_openmp_thread_counts():
    # torch.get_num_threads would hide the fault: it initialises the calling thread.
    controller = threadpoolctl.ThreadpoolController().select(user_api="openmp")
    return {library["num_threads"] for library in controller.info() if "torch" in library["filepath"]}


@pytest.mark.parametrize("thread_count", [1, 3])
def test_pool_threads_use_the_callers_torch_thread_count(thread_count):
    previous = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        with create_torch_pool(1) as pool:
            assert pool.submit(get_openmp_thread_counts).result() == {thread_count}
    finally:
        torch.set_num_threads(previous)
