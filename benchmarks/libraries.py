"""NVIDIA's libraries, as `pip install --target FOLDER nvidia-cublas nvidia-cudnn-cu13` leaves them."""

import argparse
from pathlib import Path

from benchmarks.corpus import Unavailable
from tensorcore_audit.binaries.scan import ScanOptions, scan_file
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.targets import Target, parse_target

_FILES = {"cuBLAS": "libcublas.so.*", "cuBLASLt": "libcublasLt.so.*", "cuDNN": "libcudnn*.so.*"}
ARCHITECTURES = ("sm_80", "sm_90", "sm_100")
FOLDER_HELP = "where the nvidia-cublas and nvidia-cudnn-cu13 wheels are unpacked"


def library_files(folder: Path, library: str) -> list[Path]:
    files = sorted({path.resolve() for path in folder.rglob(_FILES[library])})
    if not files:
        raise Unavailable(f"no {_FILES[library]} under {folder}")
    return files


def library_kernels(folder: Path, library: str, target: Target) -> list[MachineCode]:
    """The kernels that the scan placed, each once, though cuDNN's parts repeat some."""
    scans = (scan_file(path, ScanOptions(target)) for path in library_files(folder, library))
    placed = (code for scan in scans for code in scan.kernels if code.unit != "unknown")
    return list({(code.symbol, code.unit): code for code in placed}.values())


def library_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("libraries", type=Path, help=FOLDER_HELP)
    parser.add_argument(
        "--targets", nargs="+", type=parse_target, default=[*map(parse_target, ARCHITECTURES)], metavar="SM"
    )
    return parser
