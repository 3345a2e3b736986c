import time

import psutil


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition is false after {timeout_seconds} s"
        time.sleep(0.05)


def has_exited(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
