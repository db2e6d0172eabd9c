import os
import threading

from threadpoolctl import threadpool_info, threadpool_limits

from avision_ros.threads import limit_blas_to_one_thread, share_cores


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_blas_limit_is_restored_on_exit():
    with threadpool_limits(2):
        before = get_blas_thread_counts()
        with limit_blas_to_one_thread():
            assert 1 in get_blas_thread_counts()
        assert get_blas_thread_counts() == before


def test_threads_hold_the_limit_concurrently():
    barrier = threading.Barrier(2, timeout=60)

    def hold_limit():
        with limit_blas_to_one_thread():
            barrier.wait()

    with threadpool_limits(2):
        before = get_blas_thread_counts()
        thread = threading.Thread(target=hold_limit)
        with limit_blas_to_one_thread():
            thread.start()
            barrier.wait()
            thread.join()
            assert 1 in get_blas_thread_counts()
        assert get_blas_thread_counts() == before


def test_share_cores_disables_busy_waiting_and_keeps_user_variables(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    with threadpool_limits(2):
        share_cores()
        assert (get_blas_thread_counts(), os.environ["OMP_WAIT_POLICY"]) == ({1}, "PASSIVE")
    user_variables = {"OMP_WAIT_POLICY": "ACTIVE", "OPENBLAS_NUM_THREADS": "2"}
    monkeypatch.setattr(os, "environ", dict(user_variables))
    share_cores()
    assert os.environ == user_variables
