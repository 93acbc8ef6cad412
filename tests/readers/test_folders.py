"""Every file in a folder is audited, refused or listed as skipped."""

import gzip
import shutil
from pathlib import Path

import pytest

from tests.inputs import models
from tests.inputs.device_code import SOURCE, cubin
from tests.inputs.documents import policy
from tests.inputs.recordings import HGEMM, SGEMM, conv_layer, engine, mm, nsys_export, trace
from tests.inputs.short_plans import LARGE, plan
from tests.support import check, refusal, tca, write


def test_our_own_output_in_a_folder_is_not_taken_for_an_input():
    plan(("mm", "f16", LARGE))
    assert [tca("check", ".", "-o", "audit.json").code for _ in range(2)] == [0, 0]
    assert Path("audit.json").exists()


POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
BAD_PLAN = 'target = "H100"\n[[op]]\nsite = "a"\nop = "linear"\ndtype = "f32"\nrows = 64\nn = 64\nk = 64\n'
SUMMARY = f"Total Time (ns),Instances,Name\n9,1,{SGEMM}\n"


@pytest.fixture(params=["alone", "beside code"])
def folder(request):
    trace(mm(HGEMM, dtype="c10::Half"), name="runs/good.json")
    if request.param == "beside code":
        cubin("runs/k.cubin", text=SOURCE.replace("sum +=", "sum ="))
    return Path("runs")


@pytest.mark.parametrize(
    "make",
    [
        lambda: trace(mm(SGEMM), name="runs/decode.profile.json"),
        lambda: trace(mm(SGEMM), name="runs/.hidden.json"),
        lambda: trace(mm(SGEMM), name="runs/deep/no-suffix"),
        lambda: Path("runs/decode.trace.gz").write_bytes(gzip.compress(trace(mm(SGEMM)).read_bytes())),
        lambda: nsys_export((None, SGEMM), name="runs/run.sqlite3"),
        lambda: nsys_export((None, SGEMM), name="runs/run.db"),
        lambda: write("runs/k.tsv", SUMMARY.replace(",", "\t")),
        lambda: write("runs/stats.txt", f"Generating...\n{SUMMARY}"),
        lambda: write("runs/chatty.csv", "step done\n" * 20_000 + SUMMARY),
        lambda: write("runs/PLAN.TOML", BAD_PLAN),
        lambda: write("runs/plan.txt", BAD_PLAN),
        lambda: models.mlp(rows=1, name="runs/model.bin"),
        lambda: models.pt2(name="runs/model.zip"),
    ],
)
def test_an_input_is_audited_whatever_it_is_called(folder, make):
    assert check(folder, "--target", "A100").code == 0
    make()
    assert check(folder, "--target", "A100").code == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("decode.json", POINTER, "git lfs pull"),
        ("model.onnx", POINTER, "git lfs pull"),
        ("libk.so", POINTER, "git lfs pull"),
        ("decode.json", "", "empty"),
        ("decode.json", '{"schemaVersion": 1, "devi', "bad-json"),
        ("decode.json", trace_text := '{"traceEvents": [{"ph": "X", ', "bad-json"),
        ("decode.json", trace_text.encode("utf-16"), "UTF-8"),
        ("decode.json.zst", b"\x28\xb5\x2f\xfd\0\0", "unknown-format"),
        ("decode.json.gz", gzip.compress(b"{}", mtime=0)[:12], "damaged-archive"),
        ("plan.json", '{"target": "H100", "ops": []}', 'did you mean "op"'),
        ("plan.toml", BAD_PLAN.replace("[[op]]", "[[ops]]"), 'did you mean "op"'),
        ("plan.toml", BAD_PLAN.replace("[[op]]", "[[layer]]"), "unknown-key"),
        ("plan.toml", BAD_PLAN.encode("utf-16"), "UTF-8"),
        ("plan.toml", "", "empty"),
        ("plan.toml", 'target = "H100"\n', "no ops"),
        ("plan.toml", 'target = "H1', "bad-syntax"),
        ("k.csv", SUMMARY.encode("utf-16"), "UTF-8"),
        ("k.csv", "Time (%),Total Ti", "unknown-format"),
        ("model.onnx.dvc", "outs: []", "dvc pull"),
        ("stats.json", '[{"Total Time (ns)": 1, "Name": "k"}]', "--format csv"),
        ("stats.txt", " Time (%)  Total Time (ns)  Name\n", "--format csv"),
        ("m.engine", "?", "trtexec"),
        ("orphan.profile.json", '[{"name": "a", "averageMs": 1}]', "give the .graph.json"),
    ],
)
def test_what_looks_like_an_input_and_cannot_be_read_is_refused(folder, name, content, message):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    text = refusal("check", folder, "--target", "A100")
    assert name in text
    assert message in text


@pytest.mark.parametrize("name", ["model.onnx", "kernels.cubin", "models"])
def test_a_broken_link_is_refused(folder, name):
    (folder / name).symlink_to("gone")
    assert f"{name}: error[unreadable]: a broken link to gone" in refusal("check", folder)


def test_what_is_plainly_no_input_is_skipped_and_listed(folder):
    others = {
        "README.md": f"A plan:\n\n{BAD_PLAN}",
        "config.json": '{"hidden_size": 64}',
        "exemptions.toml": "",
        "make.py": 'COLUMNS = ["Name", "Instances", "Total Time"]\n',
        "model.safetensors": POINTER,
        "pyproject.toml": '[project]\nname = "x"\n',
        "scores.csv": "name,score\na,1\n",
    }
    for name, content in others.items():
        write(folder / name, content)
    (folder / "notes.txt").symlink_to("gone")
    result = check(folder, "--strict")
    assert result.code == 0
    assert [each["file"] for each in result.json["skipped"]] == sorted(
        f"runs/{name}" for name in (*others, "notes.txt")
    )
    assert (
        "skipped: runs/README.md, runs/config.json, runs/exemptions.toml and 5 more"
        in tca("check", folder).text
    )
    assert "runs/scores.csv: a table, but none of Nsight's" in tca("check", folder, "--all").text
    assert "| runs/make.py |" in tca("check", folder, "--format", "markdown").out


def test_a_tensorrt_profile_is_read_with_its_layers():
    engine(conv_layer("c", HGEMM), name="e/m.graph.json")
    write("e/m.profile.json", '[{"name": "c", "averageMs": 1}]')
    report = check("e").json
    assert (report["ops"][0]["time_us"], report["skipped"]) == (1000, [])


def test_device_code_keeps_its_own_path():
    cubin("kern/scalar.cubin")
    assert {op["input"] for op in check("kern").json["ops"]} == {"kern/scalar.cubin"}
    policy(require=[{"inputs": ["plan.toml", "kern/*.cubin"]}])
    assert check(plan(("mm", "f16", LARGE)), "kern").code == 1


def test_an_entry_for_a_folder_of_device_code_has_one_cap_for_all_its_files():
    cubin("kern/a.cubin")
    assert tca("baseline", "kern").code == 0
    assert 'inputs = ["./kern"]' in Path("exemptions.toml").read_text()
    Path("kern/a.cubin").rename("kern/b.cubin")
    assert check("kern", "--strict").code == 0
    cubin("kern/c.cubin")
    assert check("kern").code == 1


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_of_inputs_is_refused(folder, kind):
    trace(mm(SGEMM), name="packed/bad.json")
    shutil.make_archive("runs/old", kind, "packed")
    assert "unpack it" in refusal("check", folder)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("vocab.json", '{"site": 1, "ph": 2, "op": 3, "Layers": 4}'),
        ("trainer_state.json", '{"loss": NaN}'),
        (".vscode/settings.json", '{\n// wide\n"a": 1}'),
        ("pyproject.toml", '[project.urls]\nsite = "x"\n'),
        ("metrics.csv", "Epoch,Total Time\n1,2\n"),
        ("good.nsys-rep", "?"),
        ("good_cuda_api_sum.csv", "Time (%),Total Time (ns),Num Calls,Name\n"),
    ],
)
def test_what_else_lies_beside_real_inputs_is_no_obstacle(folder, name, content):
    write(folder / name, content)
    result = check(folder, "--strict")
    assert (result.code, [each["file"] for each in result.json["skipped"]]) == (0, [f"runs/{name}"])
