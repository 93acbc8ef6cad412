"""Real models, real recordings and cases from public bug reports."""

import os
from importlib.resources import files

import pytest

from tests.inputs.documents import backlog, linear, plan, policy, shape
from tests.inputs.models import F16, MICROSOFT, U8, model, node, value, weight
from tests.support import (
    CORPUS,
    check,
    corpus_rows,
    fields,
    needs_corpus,
    only_op,
    refusal,
    spawn,
    tca,
    without_torch,
)

try:  # here, before a test moves the cache folder, so that downloads are kept between runs
    from huggingface_hub import hf_hub_download
except ImportError:
    hf_hub_download = None

pytestmark = needs_corpus
A100 = ("--target", "A100")
CONTRACTIONS = ("matmul", "conv", "attention", "recurrence")
MODELS = corpus_rows("models/expected.tsv")
RECORDINGS = [row for row in corpus_rows("recordings/expected.tsv") if ".profile." not in row["file"]]
AUDITABLE = [row for row in RECORDINGS if not row["refuse"]]
REPORTED = corpus_rows("reported.tsv")
SHAPED_TRACES = {
    "v100_resnet50_train_jun2021": ("V100", "--no-tf32"),
    "resnet50_dec2020_bare_list": ("V100", "--no-tf32"),
    "a100_recsys_nodeviceprops": ("A100", "--tf32"),
    "h100_bert_small_bf16": ("H100", "--no-tf32"),
    "h100_qwen05b_bf16": ("H100", "--no-tf32"),
    "b200_llm_fp8": ("B200", "--no-tf32"),
}


def each(rows, key):
    return pytest.mark.parametrize("row", rows, ids=[row[key] for row in rows])


def model_path(row):
    where, _, name = row["where"].partition(":")
    if where == "here":
        return CORPUS / "models" / row["file"]
    if where == "package":
        path = files(name) / row["file"]
        return path if path.is_file() else pytest.skip(f"this release of {name} ships no {row['file']}")
    if not hf_hub_download:
        pytest.skip("huggingface_hub is not installed")
    try:
        return hf_hub_download(name, row["file"])
    except Exception as error:  # offline, it raises whatever its HTTP client does
        pytest.skip(f"cannot download {name}: {error}")


def model_args(row):
    return model_path(row), *A100, *(f"--dim={binding}" for binding in row["dims"].split())


def recording(name):
    return CORPUS / "recordings" / name


@each(MODELS, "name")
def test_a_model_gives_exactly_its_contractions_and_flops_without_torch(row):
    result = spawn("report", *model_args(row), "--format", "json", env=os.environ | without_torch())
    assert (result.code, result.err) == (0, "")
    ops = [op for op in result.json["ops"] if op["kind"] in CONTRACTIONS]
    sized = [op for op in ops if op["flops"] is not None]
    found = sum(op["count"] for op in ops), sum(op["count"] for op in sized), sum(op["flops"] for op in sized)
    assert found == tuple(map(int, fields(row, "contractions with_known_shape known_flops")))


@each([row for row in AUDITABLE if row["launches"]], "file")
def test_a_recording_gives_its_launches_time_and_tensor_core_share(row):
    summary = check(recording(row["file"])).json["summary"]
    assert summary["launches"] == int(row["launches"])
    if row["time_us"]:
        total = sum(summary["time_us"].values())
        percent = {unit: 100 * time / total for unit, time in summary["time_us"].items()}
        assert total == pytest.approx(float(row["time_us"]), rel=0, abs=0.005)  # four rounded parts
        assert percent["tensor_core"] == pytest.approx(float(row["tensor_core_pct"]), abs=1.5)
        assert percent["cuda_core"] >= float(row["cuda_core_pct_at_least"]) - 1.5
        assert percent["unknown"] <= 5


@each([row for row in RECORDINGS if row["refuse"]], "file")
def test_amd_and_cpu_only_traces_are_refused_with_the_reason(row):
    reason = {"amd": "AMD", "no_kernel_events": "CPU-only"}[row["refuse"]]
    assert reason in refusal("check", recording(row["file"]))


def assert_adopted(*args):
    assert tca("baseline", *args, "--exemptions", policy()).code == 0
    result = tca("check", *args, "--strict")
    assert result.code == 0, result.text
    assert "nothing to change" in tca("prune", *args).out


@each(MODELS, "name")
def test_a_baselined_model_passes_strictly_with_nothing_to_prune(row):
    assert_adopted(*model_args(row))


@each(AUDITABLE, "file")
def test_a_baselined_recording_passes_strictly_with_nothing_to_prune(row):
    assert_adopted(recording(row["file"]))


def test_baselined_kernels_pass_strictly_with_nothing_to_prune():
    assert_adopted(*sorted((CORPUS / "kernels").glob("*.cu")), "--target", "sm_90a")


@each(REPORTED, "case")
def test_a_reported_case_gets_the_verdict_that_its_thread_supports(row):
    m, n, k = map(int, fields(row, "m n k"))
    paths = [plan(linear(op=row["op"], dtype=row["dtype"], weights=row["weights"] or None, rows=m, n=n, k=k))]
    if "MatMulNBits" in row["note"]:
        packed = node("MatMulNBits", "x,w,s", domain=MICROSOFT, K=k, N=n, bits=4, block_size=32)
        operands = (
            value("x", m, k, dtype=F16),
            weight("w", n, k // 32, 16, dtype=U8),
            weight("s", n * k // 32),
        )
        paths.append(model([packed], *operands))
    for path in paths:
        args = path, "--target", row["target"], *row["options"].split()
        assert fields(only_op(*args), "unit cause") == (row["unit"], row["cause"] or None)
        assert ("pad n" in check(*args).out) == (row["note"] == "advise padding n")


def test_the_rule_agrees_with_the_kernels_that_ran():
    agreed = calls = 0
    for name, (target, tf32) in SHAPED_TRACES.items():
        ops = check(recording(f"kineto/{name}.json.gz")).json["ops"]
        ran = [op for op in ops if op["kind"] in ("matmul", "conv") and op["k"] and op["unit"] != "unknown"]
        asked = [
            linear(op=op["kind"], dtype=op["dtype"], rows=op["m"], n=op["n"], k=op["k"], batch=op["batch"])
            for op in ran
        ]
        predicted = check(plan(*asked, target=target), tf32).json["ops"]
        agreed += sum(
            op["count"] for op, rule in zip(ran, predicted, strict=True) if op["unit"] == rule["unit"]
        )
        calls += sum(op["count"] for op in ran)
    assert calls > 1000
    assert agreed >= 0.95 * calls


def test_sgemm_under_a_cuda_graph_fails_until_it_is_exempted():
    path = recording("kineto/rtx3060_lm_cudagraph.json.gz")

    def failing():
        return [op["kernels"][0]["name"] for op in check(path).json["ops"] if op["verdict"] == "violation"]

    culprits = failing()
    assert culprits
    assert [name for name in culprits if "sgemm" not in name] == []
    policy(require=[{"ops": ["matmul"], "min_rows": 16}])
    assert failing() == culprits
    policy(shape(kernels=["*sgemm*"]))
    assert (failing(), check(path).codes[0]) == (culprits, "shape-unverified")
    policy(backlog(kernels=["*sgemm*"]))
    assert check(path, "--strict").code == 0


def test_fp32_gpt2_fails_on_an_a100_until_tf32_is_allowed():
    path = CORPUS / "models" / "gpt2_fp32_s128.pt2"
    result = check(path, *A100)
    assert (result.code, {op["cause"] for op in result.json["ops"]}) == (1, {None, "tf32-off"})
    assert check(path, *A100, "--tf32").code == 0


def test_one_token_of_smollm2_is_all_gemv():
    ops = check(CORPUS / "models" / "smollm2_bf16_s1.pt2", *A100).json["ops"]
    assert {op["cause"] for op in ops if op["op"] == "aten::linear"} == {"gemv"}


def test_the_report_of_a_70b_model_fits_on_one_screen():
    lines = tca("report", CORPUS / "models" / "llama70b_bf16_s2048.pt2", "--target", "H100").out.splitlines()
    assert len(lines) <= 30


def test_a_scalar_gemm_is_not_tensor_core_despite_its_tensor_pipe_count():
    result = check(recording("ncu/sm80_handwritten_gemm_long.csv"))
    assert result.code == 1
    assert {op["unit"] for op in result.json["ops"]} <= {"cuda_core", "unknown"}


def test_a_recording_without_tensor_counters_falls_back_on_the_name():
    op = only_op(recording("ncu/rtx5090_gemv_no_tensor_metric.csv"))
    assert fields(op, "unit basis cause") == ("cuda_core", "name", "gemv")
