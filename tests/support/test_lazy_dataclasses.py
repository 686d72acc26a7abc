"""Deferring the methods of dataclasses changes nothing but their default docstrings."""

import sys

import pytest

from helpers.paths import command

SCRIPT = """
import copy, dataclasses, inspect, sys
from npuc.support.lazy_dataclasses import defer_dataclass_methods
if sys.argv[1] == "lazy":
    defer_dataclass_methods()
__name__ = sys.argv[2]
sys.modules[__name__] = sys.modules["__main__"]

@dataclasses.dataclass(frozen=True, order=True)
class Point:
    "A point."
    x: int
    y: tuple = dataclasses.field(default_factory=tuple)

class Plain(Point):
    def __init__(self):
        super().__init__(7)

@dataclasses.dataclass(slots=True)
class Node:
    next: object = None

waiting = lambda: [k for k, v in vars(Point).items() if isinstance(v, property)]
print(len(waiting()), file=sys.stderr)
print(Plain(), Point(1) == Point(1), Point(1) < Point(2), hash(Point(1)) == hash((1, ())))
print(inspect.signature(Point), Point.__eq__.__qualname__, Point.__doc__, Node.__hash__)
print(dataclasses.replace(Point(1), y=(2,)), copy.deepcopy(Point(3)), Node() == Node())
node = Node()
node.next = node
print(node)
for change in (lambda: setattr(Plain(), "x", 2), lambda: delattr(Point(1), "x"), Point):
    try:
        change()
    except (dataclasses.FrozenInstanceError, TypeError) as error:
        print(error)
print(*waiting(), file=sys.stderr)
"""


def run(mode, module):
    done = command("python", "-c", SCRIPT, mode, module)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr.split()


def test_a_deferred_method_is_the_one_that_python_would_have_made():
    assert run("lazy", "npuc.example")[0] == run("eager", "npuc.example")[0]


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="Python compiles all methods at once")
def test_only_the_methods_that_are_used_get_compiled():
    assert run("lazy", "xdsl.example")[1] == ["9", "__le__", "__gt__", "__ge__"]


def test_the_classes_of_other_packages_are_left_alone():
    assert run("lazy", "plugin")[1] == ["0"]
