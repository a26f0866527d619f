import time


def until(condition, timeout_s=60):
    """Wait for a condition to hold, and return its value. The deadline is a guard, not a measurement."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
