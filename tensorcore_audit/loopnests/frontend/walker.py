"""Runs a function's statements symbolically, and collects its stores."""

from collections.abc import Iterable
from typing import NamedTuple

from tree_sitter import Node

from tensorcore_audit.loopnests.frontend.conditions import Condition
from tensorcore_audit.loopnests.frontend.counting import MIRRORED, Bound, count_trips
from tensorcore_audit.loopnests.frontend.declarations import Declarer, assigned
from tensorcore_audit.loopnests.frontend.expressions import Scope
from tensorcore_audit.loopnests.frontend.operators import advanced, binary, constant_of, convert, number
from tensorcore_audit.loopnests.frontend.polynomial import Polynomial, collected
from tensorcore_audit.loopnests.frontend.scalars import INT, SCALARS
from tensorcore_audit.loopnests.frontend.syntax import LOOPS, assigned_names, bare, name_in, part, row, text
from tensorcore_audit.loopnests.frontend.threads import COUNTER_MARK, THREAD_INDICES
from tensorcore_audit.loopnests.frontend.values import (
    Carried,
    Guard,
    Integer,
    Loop,
    Pointer,
    Reduction,
    Store,
    Unresolved,
    Value,
    Variable,
    addends,
    is_zero,
)
from tensorcore_audit.loopnests.verdict import MatmulReject
from tensorcore_audit.model.dtypes import Dtype

_DECLARATIONS = ("declaration", "type_definition", "alias_declaration", "using_declaration", "enum_specifier")


class _Counter(NamedTuple):
    name: str
    variable: Variable
    sign: str
    limit: Node


class _Entry(NamedTuple):
    """What a variable holds before a loop, and what stands for it at the top of each trip."""

    start: Value
    carried: Value


def _after_loop(loop: Loop, start: Value, carried: Value, end: Value) -> Value:
    """What a variable holds after the loop, given what one trip makes of `carried`."""
    if end is carried:
        return start
    if isinstance(end, Reduction) and end.operands[0] is carried:
        return Reduction(end.type, (start, end.operands[1]), loops=(loop, *end.loops), through=end.through)
    kept = [each for each in addends(end) if each.value is carried]
    added = [each for each in addends(end) if each.value is not carried]
    if len(kept) != 1 or len(added) != 1:
        return Unresolved(end.type, (start, end))
    through = (*kept[0].through, *added[0].through)
    return Reduction(end.type, (start, added[0].value), loops=(loop,), through=through)


class Walker(Declarer):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.nests: list[tuple[Loop, ...]] = []
        self.named_threads: set[str] = set()  # the thread indices that stand alone in a variable or a guard

    def _set(self, variable: Variable, value: Value) -> None:
        variable.value, variable.guards = value, self.guards

    def _store(self, at: Pointer, sign: str, value: Value, node: Node) -> None:
        value = binary(sign, self.load(at, node), value) if sign else value
        stored = convert(value, at.array.element) if at.array.element else value
        self.stores.append(Store(at.array, at.offset, stored, row(node), self.loops, self.guards))

    def _atomic_add(self, node: Node) -> None:
        match [*map(self.evaluate, part(node, "arguments").named_children)]:
            case [Pointer(dims=()) as at, value]:
                self._store(at, "+", convert(value, at.array.element), node)
            case _:
                self.unsupported(node)

    def _assign(self, target: Node, sign: str, value: Value) -> None:
        variable = self.scope.get(name_in(bare(target)))
        if isinstance(variable, Variable):
            value = binary(sign, self.read(variable), value) if sign else value
            self._set(variable, assigned(value, variable.type, is_pointer=variable.is_pointer))
        elif at := self.address(target):
            self._store(at, sign, value, target)
        else:
            self.obstacle(MatmulReject.SideEffect, f"it also writes to {text(target)[:60]}", target)

    def _memset(self, node: Node) -> None:
        at, byte, size, *_ = (*map(self.evaluate, part(node, "arguments").named_children), None, None, None)
        element = at.array.element if isinstance(at, Pointer) else None
        if not (isinstance(at, Pointer) and element and byte and isinstance(size, Integer)):
            self.unsupported(node)
            return
        if not is_zero(byte) or any(factor % (element.bits // 8) for _, factor in size.value.terms):
            self.unsupported(node)
        trips = collected((monomial, factor * 8 // element.bits) for monomial, factor in size.value.terms)
        loop = Loop(f"element{COUNTER_MARK}{node.start_byte}", row(node), trips=trips)
        each = Integer(SCALARS[Dtype.S64], value=Polynomial.of(loop.counter))
        index = advanced(Pointer(array=at.array, offset=at.offset), each).offset
        self.stores.append(Store(at.array, index, byte, row(node), (*self.loops, loop), self.guards))

    def _effect(self, node: Node) -> None:
        node = bare(node)
        called = name_in(node.child_by_field_name("function"))
        library = "" if called in self.scope else called.removeprefix("std::")
        if node.type == "comma_expression":
            for each in node.named_children:
                self._effect(each)
        elif node.type == "assignment_expression":
            self._assign(
                part(node, "left"), text(part(node, "operator"))[:-1], self.evaluate(part(node, "right"))
            )
        elif node.type == "update_expression":
            self._assign(part(node, "argument"), text(part(node, "operator"))[0], number(1))
        elif library == "atomicAdd":
            self._atomic_add(node)
        elif library == "memset":
            self._memset(node)
        elif library not in ("__syncthreads", "__syncwarp"):
            self.evaluate(node)

    def _under(self, guards: frozenset[Guard], statements: list[Node], node: Node) -> None:
        outer = self.guards
        self.guards |= guards
        self.block(statements)
        if self.guards != outer | guards:
            self.obstacle(MatmulReject.NotPlainProduct, "it returns under a nested condition", node)
        self.guards = outer

    def _branch(self, node: Node) -> None:
        condition, body = self.evaluate(part(node, "condition")), part(node, "consequence")
        alternative = node.child_by_field_name("alternative")
        otherwise = alternative.named_children if alternative else []
        only = body.named_children if body.type == "compound_statement" else [body]
        leaves = [name_in(each) for each in only] == ["return;"] and not self.loops
        guards = None
        if isinstance(condition, Condition) and (leaves or not otherwise):
            guards = condition.if_false if leaves else condition.if_true
        self.named_threads |= {guard.thread for guard in guards or () if guard.thread}
        if guards is None:
            detail = f"the work depends on the condition {text(part(node, 'condition'))[:60]}"
            self.obstacle(MatmulReject.NotPlainProduct, detail, node)
            self.block([body, *otherwise])
        elif leaves:
            self.guards |= guards
            self.block(otherwise)
        else:
            self._under(guards, [body], node)

    def _counter(self, node: Node, changed: dict[str, Variable]) -> _Counter | None:
        condition = node.child_by_field_name("condition")
        test = bare(condition) if condition and node.type != "do_statement" else None
        sign = text(test.child_by_field_name("operator")) if test else ""
        if not test or sign not in MIRRORED:
            return None
        left, right = part(test, "left"), part(test, "right")
        for side, facing, limit in ((left, sign, right), (right, MIRRORED[sign], left)):
            name = name_in(bare(side))
            variable = changed.get(name)
            if variable and isinstance(self.read(variable), Integer):
                return _Counter(name, variable, facing, limit)
        return None

    def _changed_variables(self, node: Node) -> dict[str, Variable]:
        update, condition = node.child_by_field_name("update"), node.child_by_field_name("condition")
        names = assigned_names(part(node, "body"), update, condition)
        return {name: found for name in names if isinstance(found := self.scope.get(name), Variable)}

    def _carry(self, variables: Iterable[Variable]) -> dict[Variable, _Entry]:
        """Makes each stand for whatever the previous trip left in it."""
        entries = {}
        for variable in variables:
            scalar = None if variable.is_pointer else variable.type
            entries[variable] = _Entry(self.read(variable), Carried(scalar))
        for variable, entry in entries.items():
            self._set(variable, entry.carried)
        return entries

    def _trip(self, node: Node, loop: Loop) -> None:
        self.loops = (*self.loops, loop)
        self.nests.append(self.loops)
        self.block([part(node, "body")])
        if update := node.child_by_field_name("update"):
            self._effect(update)
        self.loops = self.loops[:-1]

    def _counted_trip(self, node: Node, loop: Loop, counter: _Counter, start: Value) -> None:
        bound, variable = Bound(counter.sign, self.evaluate(counter.limit)), counter.variable
        # A narrow counter is followed as an int; count_trips checks that it never wraps.
        declared = variable.type or INT
        variable.type = declared if declared.bits >= INT.bits else INT
        self._set(variable, Integer(variable.type, value=Polynomial.of(loop.counter)))
        self._trip(node, loop)
        count_trips(loop, declared, start, self.read(variable), bound)
        variable.type = declared

    def _loop(self, node: Node) -> None:
        initialiser = node.child_by_field_name("initializer")
        if initialiser and initialiser.type == "declaration":
            self._declaration(initialiser)
        elif initialiser:
            self._effect(initialiser)
        changed = self._changed_variables(node)
        counter = self._counter(node, changed)
        name = counter.name if counter else ""
        loop = Loop(f"{name}{COUNTER_MARK}{node.start_byte}", row(node))
        entries = self._carry(changed.values())
        if counter:
            self._counted_trip(node, loop, counter, entries[counter.variable].start)
        else:
            self._trip(node, loop)
        if loop.trips is None or loop.step:
            self.obstacle(MatmulReject.Unsupported, "this loop does not count in steps of one", node)
        for variable, (start, carried) in entries.items():
            variable.value = _after_loop(loop, start, carried, variable.value)

    def _declaration(self, node: Node) -> None:
        if not self.declare(node, is_local=True):
            self.unsupported(node)
        values = (each.value for each in self.scope.maps[0].values() if isinstance(each, Variable))
        symbols = {each.value.symbol or "" for each in values if isinstance(each, Integer)}
        self.named_threads |= symbols & THREAD_INDICES.keys()

    def _statement(self, node: Node) -> None:
        if node.type in _DECLARATIONS:
            self._declaration(node)
        elif node.type == "expression_statement":
            for each in node.named_children:
                self._effect(each)
        elif node.type == "compound_statement":
            self.block(node.named_children)
        elif node.type == "if_statement":
            self._branch(node)
        elif node.type in LOOPS:
            self.scope = self.scope.new_child()
            self._loop(node)
            self.scope = self.scope.parents
        elif node.type in ("break_statement", "continue_statement", "return_statement", "goto_statement"):
            self.obstacle(MatmulReject.NotPlainProduct, f"`{text(node)[:40]}` skips part of the work", node)
        elif node.type != "static_assert_declaration":
            self.unsupported(node)
            self.block(each for each in node.named_children if each.type.endswith(("statement", "loop")))

    def block(self, statements: Iterable[Node]) -> None:
        self.scope = self.scope.new_child()
        for statement in statements:
            self._statement(statement)
        self.scope = self.scope.parents

    def function_body(self, body: Node) -> None:
        statements = body.named_children
        if statements and statements[-1].type == "return_statement":
            *statements, last = statements
            if any(constant_of(self.evaluate(each)) is None for each in last.named_children):
                self.obstacle(MatmulReject.SideEffect, "it also returns a value", last)
        self.block(statements)
