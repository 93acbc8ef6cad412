"""The parts of torch.export's JSON schema that an audit reads."""

from typing import Any

from msgspec import Struct


class Expression(Struct):
    expr_str: str
    hint: dict[str, Any] | None = None


class Size(Struct):
    as_int: int | None = None
    as_expr: Expression | None = None


class Device(Struct):
    type: str


class TensorMeta(Struct):
    dtype: int
    sizes: list[Size]
    strides: list[Size] = []
    device: Device | None = None
    layout: int | None = None


class Named(Struct):
    name: str


class Subgraph(Struct):
    graph: "Graph"


class Argument(Struct):
    as_tensor: Named | None = None
    as_tensors: list[Named] | None = None
    as_graph: Subgraph | None = None
    as_int: int | None = None
    as_ints: list[int] | None = None
    as_float: float | str | None = None  # a text is an infinity or not a number
    as_bool: bool | None = None
    as_string: str | None = None
    as_scalar_type: int | None = None

    @property
    def tensor_names(self) -> list[str]:
        return [each.name for each in self.as_tensors or filter(None, [self.as_tensor])]


class Input(Struct):
    name: str
    arg: Argument


class Metadata(Struct):
    nn_module_stack: str = ""
    stack_trace: str = ""


class Node(Struct):
    target: str
    inputs: list[Input]
    outputs: list[Argument]
    metadata: Metadata

    @property
    def operand_names(self) -> list[str]:
        return [each for given in self.inputs for each in given.arg.tensor_names]

    @property
    def result_names(self) -> list[str]:
        return [each for output in self.outputs for each in output.tensor_names]


class Graph(Struct):
    inputs: list[Argument]
    nodes: list[Node]
    tensor_values: dict[str, TensorMeta]


class Signature(Struct):
    input_specs: list[dict[str, Any]]


class Module(Struct):
    graph: Graph
    signature: Signature


class Version(Struct):
    major: int
    minor: int


class Header(Struct):
    schema_version: Version | int


class Program(Struct):
    graph_module: Module
    verifiers: list[str] = []
    torch_version: str = ""
