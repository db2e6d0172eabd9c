"""The `probe` fixture fails a test whose node is killed by a signal."""

import signal

import pytest


def test_unexpected_signal_fails_the_wait_and_the_teardown(probe):
    process = probe.start_node("retina_receiver")
    process.send_signal(signal.SIGKILL)
    with pytest.raises(AssertionError, match="exited with code -9"):
        probe.wait_until(lambda: False)
    with pytest.raises(AssertionError, match="killed by signal 9"):
        probe.stack.close()
