"""TensorRT's engine inspector."""

import re
from pathlib import Path

from tensorcore_audit.model.formats import InputFormat
from tensorcore_audit.readers.common.reader import InputFile, Reader


def is_profile(file: InputFile) -> bool:
    """The times that `trtexec --exportProfile` writes, which are read beside the layers."""
    return file.head.startswith(b"[") and bool(re.search(rb'"(?:averageMs|timeMs)"', file.head))


def profile_of(layers: Path) -> Path:
    stem = re.sub(r"(\.graph)?\.json(\.gz)?$", "", layers.name)
    return layers.with_name(f"{stem}.profile.json")


def has_layers(profile: Path) -> bool:
    stem = re.sub(r"\.(profile|timing)\.json$", "", profile.name)
    endings = (".graph.json", ".graph.json.gz", ".json", ".json.gz")
    return stem != profile.name and any(profile.with_name(stem + each).is_file() for each in endings)


def _is_layer_information(file: InputFile) -> bool:
    return file.is_json and "Layers" in file.json_keys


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
