"""Transforms, distances, sparse products and solvers: sums of products that are not plain matmuls."""

from msgspec import structs

from tensorcore_audit.model.dtypes import HALF_PRECISION
from tensorcore_audit.model.kinds import Dispatch
from tensorcore_audit.model.sizes import either, total
from tensorcore_audit.model.work import MIN_TILE, Gemm
from tensorcore_audit.readers.aten.call import Call
from tensorcore_audit.readers.aten.row import AtenOp, Choice
from tensorcore_audit.readers.aten.sizing import Sizing, Steps, matmul, unsized
from tensorcore_audit.readers.common import contractions

# Source: cdist_impl in ATen's Distance.cpp.
_ALWAYS_MATMUL, _NEVER_MATMUL = 1, 2  # values of compute_mode
_MOST_DIRECT_ROWS = 25  # torch 2.13, the docstring of cdist in torch/functional.py
_SPECTRAL_ORDERS = (2, -2, "nuc")


def _solver_path(call: Call) -> Dispatch:
    """cuSOLVER and MAGMA update large matrices with GEMMs, for which they choose the unit."""
    is_tiny = any((call.tensor("a").dim(axis) or MIN_TILE) < MIN_TILE for axis in (-2, -1))
    return Dispatch.ELEMENTWISE if is_tiny else Dispatch.EITHER_UNIT


def _matrix_norm(call: Call) -> Steps:
    """An order that was not recorded may be one that needs the singular values."""
    return [None] if call.get("ord") in (None, *_SPECTRAL_ORDERS) else []


def _norm(call: Call) -> Steps:
    axes = call.integers("dim")
    is_of_vectors = (len(axes) if axes else call.tensor("a").rank) == 1
    return [] if is_of_vectors or call.get("ord") is None else _matrix_norm(call)


def _pairs(call: Call) -> Gemm:
    a, b = (call.tensor(name)._replace(is_weight=False) for name in "ab")
    return contractions.matmul(a, b.transposed())


def _direct_distances(call: Call) -> Steps:
    return [_pairs(call)]


def _distances_by_matmul(call: Call) -> Steps:
    """Each point gains two coordinates, which add the squared norms."""
    pairs = _pairs(call)
    return [structs.replace(pairs, k=total(pairs.k, 2))]


def _distance_path(call: Call) -> Dispatch:
    p, mode = call.get("p"), call.get("compute_mode")
    rows = [call.tensor(name).dim(-2) for name in "ab"]
    has_few = all(each is not None and each <= _MOST_DIRECT_ROWS for each in rows)
    if p not in (2, None) or mode == _NEVER_MATMUL or (has_few and mode != _ALWAYS_MATMUL):
        return Dispatch.ELEMENTWISE
    # Autocast widens 16-bit points to f32, and the arguments do not show that.
    is_unsure = p is None or None in rows or call.dtype in HALF_PRECISION
    return Dispatch.EITHER_UNIT if is_unsure else Dispatch.BY_SHAPE


def _distances(call: Call) -> Steps:
    is_direct = _distance_path(call) is Dispatch.ELEMENTWISE
    return _direct_distances(call) if is_direct else _distances_by_matmul(call)


def _vector_dot(call: Call) -> Steps:
    """Two vectors go to cuBLAS. Anything larger is a product and a sum."""
    return [] if max(call.tensor(name).rank for name in "ab") > 1 else matmul(call)


def _covariance(call: Call) -> Steps:
    a = call.tensor("a")
    return [Gemm(a.elements(0, -1), a.elements(0, -1), a.dim(-1), 1)]


def _power_path(call: Call) -> Dispatch:
    exponent = call.integer("n")
    return _solver_path(call) if exponent is None or exponent < 0 else Dispatch.BY_SHAPE


def _power(call: Call) -> Steps:
    """By repeated squaring. A negative power starts with an inverse."""
    a, exponent = call.tensor("a"), call.integer("n")
    if exponent is None or not 0 <= exponent < 2**63:
        return [None]
    return [contractions.matmul(a, a)] * max(exponent.bit_length() + exponent.bit_count() - 2, 0)


def _affine_grid(call: Call) -> Steps:
    """Each point's homogeneous coordinates, times the transform."""
    grid = call.tensor("out")
    axes = either(grid.dim(-1), call.tensor("a").dim(1))
    return [Gemm(grid.elements(1, -1), axes, total(axes, 1), grid.dim(0))]


def _affine_grid_gradient(call: Call) -> Steps:
    return _affine_grid(Call(out=call.tensor("a")))


def _row(names: str, dispatch: Choice, parameters: str = "a", size: Sizing = unsized) -> AtenOp:
    return AtenOp("matmul", names, parameters, size, dispatch, narrows=False, passes=1, needs_arguments=True)


_FFTS = """
    _fft_c2c _fft_c2r _fft_r2c prims::fft_c2c prims::fft_c2r prims::fft_r2c stft istft
    fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_rfft fft_rfft2 fft_rfftn
    fft_irfft fft_irfft2 fft_irfftn fft_hfft fft_hfft2 fft_hfftn fft_ihfft fft_ihfft2 fft_ihfftn
"""
_SOLVERS = """
    cholesky cholesky_inverse linalg_cholesky linalg_cholesky_ex linalg_ldl_factor linalg_ldl_factor_ex
    linalg_ldl_solve _lu_with_info linalg_lu linalg_lu_factor linalg_lu_factor_ex linalg_lu_solve
    geqrf orgqr ormqr qr linalg_qr linalg_householder_product linalg_lstsq
    inverse pinverse linalg_inv linalg_inv_ex linalg_pinv
    _linalg_solve_ex linalg_solve linalg_solve_ex linalg_solve_triangular
    det logdet slogdet _linalg_det _linalg_slogdet linalg_det linalg_slogdet
    _linalg_eigh _linalg_eigvals linalg_eig linalg_eigh linalg_eigvals linalg_eigvalsh
    svd prims::svd _linalg_svd linalg_svd linalg_svdvals linalg_cond linalg_matrix_rank
"""
ROWS = (
    _row(_FFTS, Dispatch.ELEMENTWISE),
    _row("cdist _cdist_forward", _distance_path, "a b p compute_mode", _distances),
    _row("_euclidean_dist", Dispatch.BY_SHAPE, "a b", _distances_by_matmul),
    _row("_cdist_backward", Dispatch.ELEMENTWISE, "_ a b", _direct_distances),
    _row("pdist _pdist_forward _pdist_backward _compute_linear_combination", Dispatch.ELEMENTWISE),
    _row("hspmm smm sspaddmm sparse_sampled_addmm _sparse_sparse_matmul", Dispatch.ELEMENTWISE),
    _row("_sparse_mm_reduce_impl _sparse_mm_reduce_impl_backward", Dispatch.ELEMENTWISE),
    # These also take block-sparse operands, for which there are tensor-core kernels.
    _row("_sparse_mm _sparse_addmm", Dispatch.EITHER_UNIT),
    _row(_SOLVERS, _solver_path),
    _row("cholesky_solve _cholesky_solve_helper lu_solve triangular_solve", _solver_path, "_ a"),
    _row("linalg_tensorinv linalg_tensorsolve _spsolve", Dispatch.EITHER_UNIT),
    # The values decide how many matmuls it takes, and PyTorch turns TF32 off for them.
    _row("matrix_exp linalg_matrix_exp matrix_exp_backward", _solver_path),
    _row("matrix_power linalg_matrix_power", _power_path, "a n", _power)._replace(narrows=True),
    _row("cov corrcoef", Dispatch.BY_SHAPE, "a", _covariance)._replace(narrows=True),
    _row("linalg_vecdot", Dispatch.BY_SHAPE, "a b", _vector_dot)._replace(narrows=True),
    _row("linalg_norm", Dispatch.EITHER_UNIT, "a ord dim", _norm),
    _row("linalg_matrix_norm", Dispatch.EITHER_UNIT, "a ord", _matrix_norm),
    _row("nuclear_norm", Dispatch.EITHER_UNIT),
    _row("affine_grid_generator cudnn_affine_grid_generator", Dispatch.BY_SHAPE, "a", _affine_grid),
    _row(
        "affine_grid_generator_backward cudnn_affine_grid_generator_backward",
        Dispatch.BY_SHAPE,
        "a",
        _affine_grid_gradient,
    ),
)
