"""The CUDA sources that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel has them inside the package; a checkout keeps them at its top level.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"
