"""Opens an ONNX graph for inference, within the thread budget."""

from functools import cache
from typing import Any

from avision_ros.threads import get_thread_limit

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


@cache
def has_cuda() -> bool:
    """Whether the installed ONNX Runtime has CUDA support. If so, load pip's CUDA libraries."""
    import onnxruntime

    if _CUDA not in onnxruntime.get_available_providers():
        return False
    onnxruntime.preload_dlls()
    return True


def open_session(graph: str | bytes, thread_count: int | None = None) -> Any:
    """Create an ONNX Runtime session, on CUDA if that provider is installed.

    Parameters
    ----------
    graph : str or bytes
        Path or content of the ONNX file.
    thread_count : int, optional
        Intra-operator threads. The default is the process's thread budget.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count or get_thread_limit()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Cores are shared.
    options.log_severity_level = 4
    providers = [_CUDA, _CPU] if has_cuda() else [_CPU]
    # On a CPU, the fused operator takes 10 times as long as Add and LayerNormalization.
    disabled = ["SkipLayerNormFusion"]
    return onnxruntime.InferenceSession(graph, options, providers, disabled_optimizers=disabled)
