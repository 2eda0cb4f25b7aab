"""Keeping worker processes from outliving the run that started them."""

import functools
import multiprocessing
import os
import threading
import time


@functools.cache
def exit_on_parent_death() -> None:
    """In a pool's worker, exit once the parent is gone, even if it was killed. Elsewhere, do nothing."""
    parent = multiprocessing.parent_process()

    def poll_parent(pid: int | None) -> None:
        while os.getppid() == pid:
            time.sleep(0.2)
        os._exit(1)

    if parent is not None:
        threading.Thread(target=poll_parent, args=[parent.pid], daemon=True).start()
