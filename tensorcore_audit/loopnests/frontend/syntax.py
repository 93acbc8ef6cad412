"""Reading tree-sitter's trees of C and CUDA."""

from collections.abc import Iterator

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")
_LANGUAGE = Language(tree_sitter_cuda.language())


def parse(source: str) -> Node:
    return Parser(_LANGUAGE).parse(source.encode(errors="replace")).root_node


def text(node: Node | None) -> str:
    return " ".join((node.text or b"").decode(errors="replace").split()) if node else ""


def name_in(node: Node | None) -> str:
    return text(node).replace(" ", "")


def row(node: Node) -> int:
    return node.start_point[0]


def part(node: Node, field: str) -> Node:
    """A field that the grammar requires. Where a damaged tree lacks it, a leaf stands in."""
    return node.child_by_field_name(field) or node.children[-1]


def bare(node: Node) -> Node:
    """Without the parentheses around it."""
    while node.type in ("parenthesized_expression", "condition_clause") and node.named_child_count == 1:
        node = node.named_children[0]
    return node


def descendants(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        waiting += reversed(current.children)


def assigned_names(*nodes: Node | None) -> set[str]:
    fields = {"assignment_expression": "left", "update_expression": "argument"}
    changes = (each for node in nodes if node for each in descendants(node) if each.type in fields)
    return {name_in(bare(part(each, fields[each.type]))) for each in changes}
