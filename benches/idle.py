"""Keeps one library's threads out of the next one's timing."""

import time


def wait_until_idle():
    """Some libraries' threads spin for a while after a call, and would slow the next library."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return
