"""Compiling CUDA source, and the cache of scans."""

import os
import subprocess
from pathlib import Path

import pytest

from tensorcore_audit.binaries import toolkit
from tests.inputs.device_code import ATOM, DOT, MMA, PARAMETERS, SOURCE, UNITS, cubin, needs_nvidia_wheels
from tests.support import COMMAND, check, fields, only_op, refusal, tca, write

pytestmark = needs_nvidia_wheels
A100 = ("--target", "A100")


def kernel(body, before=""):
    return write("k.cu", f'{before}\nextern "C" __global__ void kernel{PARAMETERS} {{\n{body}\n}}\n')


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tensorcore-audit"


@pytest.fixture
def without_nvcc(monkeypatch):
    find = toolkit.find_program
    monkeypatch.setattr(toolkit, "find_program", lambda name: None if name == "nvcc" else find(name))


@pytest.mark.usefixtures("without_nvcc")
def test_source_with_standard_headers_needs_no_toolkit():
    path = write("k.cu", f"#include <stdint.h>\n#include <cstdint>\n__device__ std::uint8_t byte;\n{SOURCE}")
    assert {op["site"]: op["unit"] for op in check(path, *A100).json["ops"]} == UNITS


@pytest.mark.usefixtures("without_nvcc")
def test_host_code_without_nvcc_says_what_to_install():
    path = kernel("", before="#include <iostream>")
    assert "pip install nvidia-cuda-nvcc" in refusal("scan", path, *A100, "--no-cache")


def test_a_violation_in_source_points_at_the_kernels_line():
    assert fields(only_op(kernel(DOT, before="\n\n"), *A100), "file line") == ("k.cu", 4)


def test_includes_and_defines_pass_through():
    write("include/body.cuh", f"#if FAST\n{MMA}\n#else\n{DOT}\n#endif\n")
    options = (kernel("#include <body.cuh>"), *A100, "-I", "include")
    assert [only_op(*options, f"-DFAST={fast}")["unit"] for fast in (1, 0)] == ["tensor_core", "cuda_core"]


def test_a_compiler_error_is_shown_as_it_is():
    assert 'k.cu(3): error: identifier "typo" is undefined' in refusal("scan", kernel("typo = 1;"), *A100)


def test_source_needs_a_target():
    assert "pass --target" in refusal("scan", kernel(""))


def test_a_template_that_nothing_instantiates_is_unknown_not_dropped():
    path = kernel("", before=f"template <int N> __global__ void gemm{PARAMETERS} {{ {DOT} }}")
    op = only_op(path, *A100)
    assert fields(op, "site unit cause verdict") == (
        "gemm",
        "unknown",
        "uninstantiated-template",
        "violation",
    )


@pytest.mark.parametrize(("body", "unit"), [(MMA, "tensor_core"), (DOT, "cuda_core")], ids=["mma", "dot"])
def test_calls_are_followed(body, unit):
    path = kernel("work(a, c, k);", before=f"__device__ __noinline__ void work{PARAMETERS} {{ {body} }}")
    assert only_op(path, *A100)["unit"] == unit


def test_a_kernel_with_several_atoms_is_named_by_the_most_frequent():
    op = only_op(kernel(MMA.replace("f16", "bf16") + MMA + MMA), *A100)
    assert (op["atom"], op["kernels"][0]["atoms"]) == (ATOM, [ATOM, "mma.sync.m16n8k16.bf16"])


def test_an_mma_beside_a_scalar_loop_gets_advice():
    result = check(kernel(f"if (k % 16 == 0) {{ {MMA} }} else {{ {DOT} }}"), *A100, "--strict")
    assert (result.code, result.codes) == (0, ["mixed-paths"])


@pytest.mark.parametrize(
    ("target", "found"),
    [("T4", ("tensor_core", "mma.sync.m8n8k4.f16", None)), ("A100", ("cuda_core", None, "emulated-mma"))],
)
def test_voltas_mma_is_scalar_code_on_ampere(target, found):
    body = r"""asm volatile("mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6, %7}, {%0, %1, %2, %3};"
        : "+r"(((int*)c)[0]), "+r"(((int*)c)[1]), "+r"(((int*)c)[2]), "+r"(((int*)c)[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));"""
    assert fields(only_op(kernel(body), "--target", target), "unit atom cause") == found


def test_a_repeat_is_served_from_the_cache_and_no_cache_leaves_it_alone(cache):
    expected = tca("scan", cubin(), "--no-cache")
    assert not cache.exists()
    assert tca("scan", "kernels.cubin") == expected
    stored = {path: path.stat().st_ino for path in cache.iterdir()}
    assert tca("scan", "kernels.cubin") == expected
    assert stored == {path: path.stat().st_ino for path in cache.iterdir()} != {}


def test_the_cache_follows_content_and_included_files_not_dates():
    path, found = kernel('#include "body.cuh"'), []
    for body in (MMA, DOT):
        os.utime(write("body.cuh", body.ljust(1000)), (0, 0))
        found.append(only_op(path, *A100)["unit"])
    assert found == ["tensor_core", "cuda_core"]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"\xa9cuda_core", b"\xa6memory")],
    ids=["emptied", "truncated", "altered"],
)
def test_a_damaged_cache_is_rebuilt(cache, damage):
    expected = check(cubin())
    stored = {path: path.read_bytes() for path in cache.iterdir()}
    assert any(damage(data) != data for data in stored.values())
    for path, data in stored.items():
        path.write_bytes(damage(data))
    assert check("kernels.cubin") == expected
    assert all(path.read_bytes() == data for path, data in stored.items() if b"cuda_core" in data)


def test_a_cache_that_cannot_be_written_is_done_without(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(write("a-file", "").resolve()))
    assert check(cubin()) == check("kernels.cubin", "--no-cache")


def test_two_runs_may_share_a_cold_cache(cache):
    command = [*COMMAND, "check", cubin(), "--format", "json"]
    runs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in "ab"
    ]
    assert [run.communicate()[0] for run in runs] == [check("kernels.cubin").out] * 2
    assert list(cache.glob(".*")) == []


def test_check_writes_nothing_but_its_cache(cache):
    check(kernel(DOT), *A100)
    assert sorted(path.name for path in Path().iterdir()) == [".git", "cache", "k.cu"]
