"""Sites of ONNX nodes, and what an unrelated edit does to them."""

import pytest

from tests.inputs.documents import backlog, policy
from tests.inputs.models import F32, model, node, value, weight
from tests.support import check, fields, only_op, tca, write

T4 = ("--target", "T4")


@pytest.mark.parametrize(
    ("name", "output", "site", "stem"),
    [
        ("/layers.3/MatMul_3", "y", "/layers.3/MatMul_3", "/layers.3/MatMul"),
        ("/layers.3/MatMul", "y", "/layers.3/MatMul", "/layers.3/MatMul"),
        ("/fc/Gemm_2_quant", "y", "/fc/Gemm_2_quant", "/fc/Gemm"),
        ("MatMul_12", "y", "MatMul_12", "MatMul"),
        ("node_linear_1", "y", "node_linear_1", "node_linear"),
        ("", "val_7", "val_7", "val"),
        ("", "123", "MatMul", "MatMul"),
        ("dense_1", "y", "dense_1", None),
        ("Head_2", "y", "Head_2", None),
    ],
)
def test_a_stem_drops_only_a_number_that_an_exporter_made_up(name, output, site, stem):
    path = model([node("MatMul", "x,w", output, name=name)], value("x", 8, 64), weight("w", 64, 64))
    assert fields(only_op(path, *T4), "site stem") == (site, stem)


def test_the_exporters_metadata_gives_the_module_and_the_line():
    layer = node("MatMul", "x,w", name="node_MatMul_5")
    metadata = {
        "name_scopes": "['', 'layers.0', 'layers.0.k', 'linear_2']",
        "class_hierarchy": "['n.Net', 'n.Block', 'torch.nn.modules.linear.Linear', 'aten.linear.default']",
        "stack_trace": 'File "n.py", line 7, in forward\n  File "/lib/torch/nn/modules/linear.py", line 134',
    }
    for key, text in metadata.items():
        layer.metadata_props.add(key=f"pkg.torch.onnx.{key}", value=text)
    op = only_op(model([layer], value("x", 8, 64, dtype=F32), weight("w", 64, 64, dtype=F32)), *T4)
    assert fields(op, "site stem former_site file line") == ("layers.0.k", None, "node_MatMul_5", "n.py", 7)


def export(path, dynamo, edit):
    torch = pytest.importorskip("torch")

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.half_fc = torch.nn.Linear(64, 64), torch.nn.Linear(64, 64).half()
            self.wide, self.narrow = (torch.nn.Parameter(torch.randn(64, n)) for n in (128, 32))

        def forward(self, x, z):
            lines = [
                lambda: x @ self.wide,
                lambda: x.half() @ z.half().transpose(1, 2),
                lambda: x @ self.narrow,
                lambda: self.fc(x),
                lambda: self.fc(z[:1, :1]),
                lambda: self.half_fc(x.half()),
            ]
            results = [line() for line in (lines[::-1] if edit == "reordered" else lines)]
            return [*results, x @ z.transpose(1, 2)] if edit == "matmul" else results

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.block = Block()

        def forward(self, x, z):
            return self.block(x.relu() * 2 if edit == "elementwise" else x, z)

    torch.onnx.export(Net().eval(), (torch.randn(2, 16, 64), torch.randn(2, 24, 64)), path, dynamo=dynamo)


@pytest.fixture(scope="module", params=["torchscript", "dynamo"])
def exports(request, tmp_path_factory):
    dynamo = request.param == "dynamo"
    if dynamo:
        pytest.importorskip("onnxscript")
    folder = tmp_path_factory.mktemp(request.param)
    paths = {edit: folder / f"{edit}.onnx" for edit in ("none", "reordered", "elementwise", "matmul")}
    for edit, path in paths.items():
        export(path, dynamo, edit)
    return paths


def audited(exports, edit, name="model.onnx"):
    write(name, "").write_bytes(exports[edit].read_bytes())
    return name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("edit", "code"), [("reordered", 0), ("elementwise", 0), ("matmul", 1)])
def test_only_a_new_matmul_fails_after_a_baseline(exports, edit, code):
    assert tca("baseline", audited(exports, "none"), *T4).code == 0
    assert tca("check", "model.onnx", *T4, "--strict", "-o", "old.json").code == 0
    result = tca("check", audited(exports, edit), *T4, "--strict")
    assert result.code == code, result.text
    assert code or tca("diff", "old.json", "model.onnx", *T4).code == 0


@pytest.mark.filterwarnings("ignore")
def test_exemptions_that_name_nodes_still_match(exports):
    ops = check(audited(exports, "none"), *T4).json["ops"]
    failing = [op["former_site"] or op["site"] for op in ops if op["verdict"] == "violation"]
    assert len(failing) == 4
    assert all(name.startswith(("node_", "/block/")) for name in failing)
    policy(backlog(sites=failing))
    assert check("model.onnx", *T4).json["summary"]["violations"] == 0
