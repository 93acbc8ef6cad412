"""TensorRT's engine inspector."""

import re

from tensorcore_audit.model.formats import InputFormat
from tensorcore_audit.readers.common.reader import InputFile, Reader


def is_profile(file: InputFile) -> bool:
    """The times that `trtexec --exportProfile` writes, which are read beside the layers."""
    return file.head.startswith(b"[") and bool(re.search(rb'"(?:averageMs|timeMs)"', file.head))


def _is_layer_information(file: InputFile) -> bool:
    return "Layers" in file.json_keys


LAYERS = Reader(
    InputFormat(
        name="tensorrt",
        shows_kernels=True,
        shows_shapes=True,
        shows_times=True,
        shows_sites=True,
        is_recording=True,
        is_hand_written=False,
        absent_kernel_is_gap=True,
    ),
    "TensorRT layer information",
    _is_layer_information,
    f"{__name__}.layers",
)
