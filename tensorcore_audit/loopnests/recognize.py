"""Finds the functions of a C or CUDA file, and gives each its verdict."""

from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path

from tree_sitter import Node

from tensorcore_audit.binaries.compiling.source import Flags
from tensorcore_audit.loopnests.frontend.declarations import Declarer, unwrap
from tensorcore_audit.loopnests.frontend.expressions import Scope
from tensorcore_audit.loopnests.frontend.preprocess import Source, preprocess
from tensorcore_audit.loopnests.frontend.syntax import LOOPS, descendants, name_in, parse, part, row, text
from tensorcore_audit.loopnests.frontend.walker import Walker
from tensorcore_audit.loopnests.proof.matmul import prove
from tensorcore_audit.loopnests.verdict import Matmul, MatmulReject, Recognized, Rejected, Rejection
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal

_TRANSPARENT = ("translation_unit", "declaration_list", "linkage_specification", "template_declaration")
_CLASSES = ("struct_specifier", "class_specifier")


def _functions(
    node: Node, scope: Scope, prefix: str, doubtful: set[int]
) -> Iterator[tuple[str, Node, Scope]]:
    """Each definition, with the names that are in scope at that point."""
    for child in node.named_children:
        if child.type in _TRANSPARENT:
            yield from _functions(child, scope, prefix, doubtful)
        elif child.type == "namespace_definition":
            names = name_in(child.child_by_field_name("name")).split("::")
            yield from _in_namespace(child, names, scope, prefix, doubtful)
        elif child.type == "function_definition":
            name = unwrap(part(child, "declarator")).name
            scope[name] = None
            # A member may see names of its class, which are not followed; so it is shown none at all.
            yield prefix + name, child, ChainMap() if "::" in name else scope
        elif child.type in _CLASSES and (body := child.child_by_field_name("body")):
            name = name_in(child.child_by_field_name("name"))
            scope[name] = None
            yield from _functions(body, ChainMap(), f"{prefix}{name}::", doubtful)
        else:
            declarer = Declarer(scope.new_child())
            declarer.declare(child, is_local=False)
            is_sure = (
                not child.has_error and node.type != "template_declaration" and not _rows(child) & doubtful
            )
            scope.update(declarer.scope.maps[0] if is_sure else dict.fromkeys(declarer.scope.maps[0]))


def _in_namespace(
    node: Node, names: list[str], scope: Scope, prefix: str, doubtful: set[int]
) -> Iterator[tuple[str, Node, Scope]]:
    """A scope holds the members of its namespaces under their qualified names."""
    if not names:
        yield from _functions(part(node, "body"), scope, prefix, doubtful)
        return
    inner = f"{names[0]}::" * bool(names[0])
    members = {key.removeprefix(inner): each for key, each in scope.maps[0].items() if key.startswith(inner)}
    yield from _in_namespace(node, names[1:], scope.new_child(members), prefix + inner, doubtful)
    scope.update({inner + key: each for key, each in members.items()})
    if node.children[0].type == "inline":
        scope.update(members)


def _rows(node: Node) -> set[int]:
    return set(range(row(node), node.end_point[0] + 1))


def _runs_on_host(function: Node) -> bool:
    words = {text(child) for child in function.children if child.child_count <= 1}
    return "__host__" in words or not words & {"__global__", "__device__"}


def _prove(function: Node, scope: Scope, doubtful: set[int]) -> Matmul:
    nodes = list(descendants(function))
    if in_doubt := _rows(function) & doubtful:
        detail = "this line depends on a macro of the compiler or of a missing header; pass -D or -I"
        raise Rejected(MatmulReject.Unsupported, detail, min(in_doubt))
    if damage := next((each for each in nodes if each.is_error or each.is_missing), None):
        raise Rejected(MatmulReject.Unsupported, "this line does not parse", row(damage))
    loops = [each for each in nodes if each.type in LOOPS]
    if not loops:
        calls = ", and calls are not followed" * any(each.type == "call_expression" for each in nodes)
        raise Rejected(MatmulReject.NoLoopNest, f"it has no loop{calls}", row(function))
    walker, signature = Walker(scope.new_child()), unwrap(part(function, "declarator"))
    lists = [function.parent, *signature.layers[:1]]
    for parameters in filter(None, (each and each.child_by_field_name("parameters") for each in lists)):
        for parameter in parameters.named_children:
            walker.declare_parameter(parameter)
    try:
        walker.function_body(part(function, "body"))
        return prove(walker, row(loops[0]))
    except RecursionError:
        raise Rejected(MatmulReject.Unsupported, "it is nested too deeply", row(function)) from None


def _recognize(source: Source, path: Path) -> list[Recognized]:
    root, found = parse(source.text), []
    try:
        for name, function, scope in _functions(root, ChainMap(), "", source.doubtful):
            result: Matmul | Rejection
            try:
                result = _prove(function, scope, source.doubtful)
            except Rejected as rejected:
                result = Rejection(rejected.reason, rejected.detail, source.origins[rejected.row])
            found.append(Recognized(name, source.origins[row(function)], result, _runs_on_host(function)))
    except RecursionError as error:
        raise refusal(Code.LIMIT_EXCEEDED, "the source is nested too deeply", path) from error
    if not found and (damage := next((each for each in descendants(root) if each.is_error), None)):
        where = source.origins[row(damage)]
        raise refusal(Code.BAD_SYNTAX, "this does not parse as C or CUDA", where.file, where.line)
    return found


def recognize(path: Path, flags: Flags, sm: int) -> list[Recognized]:
    """Every function of the file and of its local headers."""
    for_device, for_any = (preprocess(path, flags, each) for each in (sm, None))
    found = _recognize(for_device, path)
    on_host = [] if for_any == for_device else _recognize(for_any, path)
    portable = {(each.name, each.location): each for each in on_host if each.runs_on_host}
    return [portable.get((each.name, each.location), each) for each in found]
