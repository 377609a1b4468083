"""The values in a pickle, read without running it.

A pickle is a program for a stack machine. This reader follows only the steps that build plain values. Where the pickle
would import a name or call one, the reader notes the name and the arguments, and goes on.
"""

import pickletools
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fourworld._families.errors import InputError

MAX_PICKLE_BYTES = 2**20  # the Trainer's arguments take about 6 KiB

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINBYTES", "SHORT_BINBYTES"),
}
_TUPLE_LENGTHS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(eq=False)
class Described:
    """What stands in for an object: the name of its class, its constructor's arguments and its attributes."""

    name: str
    arguments: list[Any] = field(default_factory=list, repr=False)
    attributes: dict[str, Any] = field(default_factory=dict, repr=False)


class _Reader:
    """Tuples and sets become lists, and only strings are keys, so that no nested value is ever hashed."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def _take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _take_marked(self) -> list[Any]:
        return self._take(len(self.stack) - self.marks.pop())

    def step(self, operation: str, argument: Any) -> None:
        stack = self.stack
        if operation in _LITERALS:
            stack.append(argument)
        elif operation in _CONSTANTS:
            stack.append(_CONSTANTS[operation])
        elif operation == "MARK":
            self.marks.append(len(stack))
        elif operation in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self.memo[len(self.memo) if argument is None else argument] = stack[-1]
        elif operation in ("BINGET", "LONG_BINGET"):
            stack.append(self.memo[argument])
        elif operation in ("EMPTY_LIST", "EMPTY_TUPLE", "EMPTY_SET"):
            stack.append([])
        elif operation == "EMPTY_DICT":
            stack.append({})
        elif operation in _TUPLE_LENGTHS:
            stack.append(self._take(_TUPLE_LENGTHS[operation]))
        elif operation in ("TUPLE", "FROZENSET"):
            stack.append(self._take_marked())
        elif operation in ("APPEND", "APPENDS", "ADDITEMS"):
            items = self._take(1) if operation == "APPEND" else self._take_marked()
            if isinstance(stack[-1], list):
                stack[-1].extend(items)
        elif operation in ("SETITEM", "SETITEMS"):
            items = self._take(2) if operation == "SETITEM" else self._take_marked()
            table = stack[-1].attributes if isinstance(stack[-1], Described) else stack[-1]
            pairs = zip(items[::2], items[1::2], strict=True)
            table.update((key, value) for key, value in pairs if isinstance(key, str))
        elif operation not in ("PROTO", "FRAME", "STOP"):
            self._describe(operation, argument)

    def _describe(self, operation: str, argument: Any) -> None:
        """The steps that would run code."""
        if operation == "GLOBAL":
            self.stack.append(Described(argument.replace(" ", ".")))
        elif operation == "STACK_GLOBAL":
            self.stack.append(Described(".".join(part[:200] for part in self._take(2))))
        elif operation in ("REDUCE", "NEWOBJ"):
            called, arguments = self._take(2)
            self.stack.append(Described(called.name, arguments if isinstance(arguments, list) else []))
        elif operation == "BUILD":
            state = self.stack.pop()
            if isinstance(state, dict):
                self.stack[-1].attributes = state
        elif operation == "BINPERSID":
            self.stack[-1] = Described("a tensor's storage")
        else:
            raise ValueError(f"it uses the step {operation}")


def _pickle_bytes(path: Path) -> bytes:
    """torch.save writes a zip archive, in which the pickle is `data.pkl`."""
    if path.stat().st_size > MAX_PICKLE_BYTES:
        raise ValueError("it is larger than the limit of 1 MiB")
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith("/data.pkl")]
        if len(members) != 1 or members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("torch.save did not write it")
        with archive.open(members[0]) as file:
            content = file.read(MAX_PICKLE_BYTES + 1)
    if len(content) > MAX_PICKLE_BYTES:
        raise ValueError("it unpacks to more than the limit of 1 MiB")
    return content


def read_object(path: Path) -> Described:
    """The object that torch.save wrote to `path`."""
    reader = _Reader()
    try:
        for operation, argument, _ in pickletools.genops(_pickle_bytes(path)):
            reader.step(operation.name, argument)
        [saved] = reader.stack
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({error}). Ask for a whole copy.") from error
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{path}: cannot be read (the pickle is malformed). Ask for a whole copy.") from error
    if not isinstance(saved, Described) or "learning_rate" not in saved.attributes:
        raise InputError(f"{path}: does not hold a Trainer's arguments. Ask for the file that the Trainer wrote.")
    return saved


def plain(value: Any) -> Any:
    """An enum member's value, any other object's attributes or its name, or else the value itself."""
    if not isinstance(value, Described):
        return value
    if len(value.arguments) == 1 and isinstance(value.arguments[0], str):
        return value.arguments[0]
    return value.attributes or value.name
