import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from tqdm import tqdm

from avision_ros.visualization.progress import show_progress


def test_only_the_main_thread_draws_a_bar():
    assert isinstance(show_progress([1, 2], "Teaching"), tqdm)
    with ThreadPoolExecutor(1) as service:
        assert service.submit(show_progress, [1, 2], "Teaching").result() == [1, 2]


def test_terminated_process_leaks_no_semaphore():
    program = (
        "import multiprocessing, os; multiprocessing.set_start_method('spawn');"
        "from avision_ros.visualization.progress import show_progress;"
        "list(show_progress([1], 'Work')); os._exit(0)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b""


def test_worker_process_draws_no_bar():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert executor.submit(show_progress, [1, 2], "Running").result(60) == [1, 2]
