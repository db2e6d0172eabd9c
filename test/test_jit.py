import json
import subprocess
import sys

SCRIPT = """
import json, sys
import numpy as np
from avision_ros.jit import compile_kernel

@compile_kernel()
def scale_array(values):
    return 2 * values

total = scale_array(np.arange(4.0)).sum()
hit_count = scale_array.stats.cache_hits.total()
has_compiler = "numba.np.linalg" in sys.modules
print(json.dumps([total, hit_count, has_compiler, scale_array(np.dtype(sys.argv[1]).type(3))]))
"""


def test_a_cache_hit_skips_the_compiler_imports_and_a_later_miss_compiles(tmp_path):
    (tmp_path / "kernel.py").write_text(SCRIPT)
    cold, warm = (
        json.loads(subprocess.check_output([sys.executable, tmp_path / "kernel.py", dtype]))
        for dtype in ("int64", "float64")
    )
    assert cold == [12, 0, True, 6]
    assert warm == [12, 1, False, 6]
