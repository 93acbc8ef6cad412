"""ONNX models and torch.export archives."""

import json
import zipfile
from pathlib import Path

from onnx import TensorProto, helper

F32, F16, F64 = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE
S8, U8, S64, BOOL = TensorProto.INT8, TensorProto.UINT8, TensorProto.INT64, TensorProto.BOOL
MICROSOFT = "com.microsoft"


def value(name, *dims, dtype=F16):
    return helper.make_tensor_value_info(name, dtype, dims)


def weight(name, *dims, dtype=F16):
    """Stored in a file that does not exist, as when only the graph is checked in."""
    tensor = TensorProto(name=name, data_type=dtype, dims=dims, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="absent.bin")
    return tensor


def node(op, inputs, outputs="y", **attributes):
    return helper.make_node(op, inputs.split(","), outputs.split(","), **attributes)


def graph(nodes, *operands, outputs=None):
    inputs = [each for each in operands if not isinstance(each, TensorProto)]
    weights = [each for each in operands if isinstance(each, TensorProto)]
    results = map(helper.make_empty_tensor_value_info, outputs or nodes[-1].output)
    return helper.make_graph(nodes, "graph", inputs, list(results), weights)


def opsets(standard=23):
    others = (helper.make_opsetid(each, 1) for each in (MICROSOFT, "ours", "trt"))
    return [helper.make_opsetid("", standard), *others]


def model(nodes, *operands, name="model.onnx", functions=(), opset=23):
    built = helper.make_model(graph(nodes, *operands), opset_imports=opsets(opset), functions=functions)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(built.SerializeToString())
    return Path(name)


def multiply_and_sum(left, right, axes, op="ReduceSum"):
    nodes = [node("Mul", "x,z", "products"), node(op, "products,axes")]
    return model(nodes, left, right, helper.make_tensor("axes", S64, [len(axes)], axes))


def mlp(layers=2, *, dtype=F32, rows=32, name="model.onnx"):
    nodes = []
    for index in range(layers):
        nodes.append(node("MatMul", f"x{index},w", f"h{index}", name=f"/layers.{index}/MatMul"))
        nodes.append(node("Relu", f"h{index}", f"x{index + 1}", name=f"/layers.{index}/Relu"))
    return model(nodes, value("x0", rows, 64, dtype=dtype), weight("w", 64, 64, dtype=dtype), name=name)


def program(target="torch.ops.aten.linear.default", major=8):
    """The JSON that torch.export saves for one fp32 layer of 32 rows."""

    def tensor(name):
        return {"as_tensor": {"name": name}}

    layer = {
        "target": target,
        "inputs": [{"name": "input", "arg": tensor("x")}, {"name": "weight", "arg": tensor("w")}],
        "outputs": [tensor("y")],
        "metadata": {
            "nn_module_stack": "L__self__,,net.Net;L__self__fc,fc,torch.nn.modules.linear.Linear",
            "stack_trace": 'File "net.py", line 12, in forward',
        },
    }
    sizes = {"x": (32, 64), "w": (128, 64), "y": (32, 128)}
    metas = {name: {"dtype": 7, "sizes": [{"as_int": n} for n in dims]} for name, dims in sizes.items()}
    return {
        "schema_version": {"major": major, "minor": 14},
        "torch_version": "2.9.0",
        "graph_module": {
            "graph": {"inputs": [tensor("w"), tensor("x")], "nodes": [layer], "tensor_values": metas},
            "signature": {"input_specs": [{"parameter": {}}, {"user_input": {}}]},
        },
    }


def archive(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as file:
        for member, content in members.items():
            file.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)
    return Path(name)


def pt2(content=None, name="model.pt2"):
    return archive(name, {"model/models/model.json": json.dumps(content or program())})
