"""Reads a pickle into inert data. It imports nothing and calls nothing.

`pickle.Unpickler` will not do, even with its globals replaced: it allocates whatever size a file
claims, and a deeply nested key crashes the interpreter when it is hashed. Nor will
`pickletools.genops`, which cannot read Python 2's binary text, or protocol 5 on Python 3.7.
"""

from __future__ import annotations

import codecs
import io
import pickle
import struct
from dataclasses import dataclass, field
from typing import IO, Any, Callable

from tf1_restore.storage.fs import limits
from tf1_restore.storage.fs.impostors import foreign

PERSISTENT = "a persistent id"
# What a damaged pickle makes this module and its callers raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, struct.error)


@dataclass(eq=False, repr=False)
class Object:
    """Stands for what the pickle would have imported, or made by calling that."""

    maker: str  # such as "collections.OrderedDict"
    args: tuple[Any, ...] | None = None  # None for the global itself
    state: Any = None
    items: dict[object, Any] = field(default_factory=dict)


@dataclass
class LeftInFile:
    """Stands for a long run of bytes that was not read."""

    offset: int
    size: int


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def _long(data: bytes) -> int:
    return int.from_bytes(data[:32], "little", signed=True)  # no longer number is of any use


_CONSTANTS = {
    pickle.NONE: None,
    pickle.NEWTRUE: True,
    pickle.NEWFALSE: False,
    pickle.EMPTY_TUPLE: (),
}
_EMPTY = {pickle.EMPTY_LIST: list, pickle.EMPTY_SET: list, pickle.EMPTY_DICT: dict}
_NUMBERS = {pickle.BININT: "<i", pickle.BININT1: "B", pickle.BININT2: "<H", pickle.BINFLOAT: ">d"}
# The format of a length, and what to make of that many bytes. Python 2's text stays bytes.
_COUNTED: dict[bytes, tuple[str, Callable[[bytes], object]]] = {
    pickle.SHORT_BINSTRING: ("B", bytes),
    pickle.BINSTRING: ("<I", bytes),
    pickle.SHORT_BINBYTES: ("B", bytes),
    pickle.BINBYTES: ("<I", bytes),
    pickle.BINBYTES8: ("<Q", bytes),
    b"\x96": ("<Q", bytes),  # BYTEARRAY8, which Python 3.7 has no name for
    pickle.SHORT_BINUNICODE: ("B", _text),
    pickle.BINUNICODE: ("<I", _text),
    pickle.BINUNICODE8: ("<Q", _text),
    pickle.LONG1: ("B", _long),
    pickle.LONG4: ("<I", _long),
}
_LINES: dict[bytes, Callable[[bytes], object]] = {
    pickle.INT: lambda line: int(line[:40]),
    pickle.LONG: lambda line: int(line[:40].rstrip(b"L")),
    pickle.FLOAT: float,
    pickle.STRING: lambda line: codecs.decode(line[1:-1], "unicode_escape").encode("latin-1"),
    pickle.UNICODE: lambda line: line.decode("raw_unicode_escape"),
}
_PUTS = {pickle.PUT: "", pickle.BINPUT: "B", pickle.LONG_BINPUT: "<I"}
_GETS = {pickle.GET: "", pickle.BINGET: "B", pickle.LONG_BINGET: "<I"}
_TUPLES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
_SKIPPED = {pickle.PROTO: 1, pickle.FRAME: 8, b"\x98": 0}  # the last is READONLY_BUFFER
_MAX_STEPS = 100 * limits.MAX_ENTRIES
_LARGE_BYTES = 1 << 20
# joblib puts each array's bytes between the instructions, where they would look like damage.
_JOBLIB = ("joblib.numpy_pickle.", "sklearn.externals.joblib.numpy_pickle.")


class Unpickler:
    """Runs a pickle's instructions, with an `Object` in place of each import and call."""

    def __init__(self, stream: IO[bytes], end: int, path: str, leave_large: bool = False) -> None:
        """Nothing is read at or past `end`. With `leave_large`, long bytes become `LeftInFile`."""
        self._stream, self._end, self._path, self._leave_large = stream, end, path, leave_large
        self.persistent: list[Any] = []  # every such id, also inside objects that are left out
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def load(self) -> Any:
        """Reads the next pickle of the stream."""
        self._stack, self._marks, self._memo = [], [], {}
        for steps, code in enumerate(iter(lambda: self.take(1), pickle.STOP)):
            if steps > _MAX_STEPS:
                limits.check("the number of its instructions", steps, _MAX_STEPS, self._path)
            if not self._push_a_value(code):
                self._edit_the_stack(code)
        return self._stack.pop()

    def take(self, size: int) -> bytes:
        data = self._stream.read(size) if size <= self._end - self._stream.tell() else b""
        if len(data) < size:
            raise EOFError
        return data

    def number(self, layout: str) -> Any:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))[0]

    def _line(self) -> bytes:
        line = self._stream.readline(self._end - self._stream.tell())
        if not line.endswith(b"\n"):
            raise EOFError
        return line[:-1].rstrip(b"\r")  # Python 2 on Windows wrote in text mode

    def _push_a_value(self, code: bytes) -> bool:
        """Runs an instruction that makes a value. It gives False for any other instruction."""
        value: object
        if code in _CONSTANTS:
            value = _CONSTANTS[code]
        elif code in _EMPTY:
            value = _EMPTY[code]()
        elif code in _NUMBERS:
            value = self.number(_NUMBERS[code])
        elif code in _COUNTED:
            value = self._counted(*_COUNTED[code])
        elif code in _LINES:
            value = _LINES[code](self._line())
        elif code in _GETS:
            value = self._memo[self._slot(_GETS[code])]
        elif code in _TUPLES:
            value = tuple(self._popped(_TUPLES[code]))
        elif code in (pickle.TUPLE, pickle.LIST, pickle.FROZENSET):
            value = (tuple if code == pickle.TUPLE else list)(self._marked())
        elif code == pickle.DICT:
            value = _paired(self._marked())
        elif code in (pickle.GLOBAL, pickle.INST):
            name = f"{_text(self._line()):.200}.{_text(self._line()):.200}"
            value = Object(name, tuple(self._marked()) if code == pickle.INST else None)
        elif code == pickle.STACK_GLOBAL:
            value = Object(".".join(part[:200] for part in self._popped(2)))
        elif code in (pickle.REDUCE, pickle.NEWOBJ, pickle.NEWOBJ_EX):
            maker, args, *_ = self._popped(3 if code == pickle.NEWOBJ_EX else 2)
            value = Object(maker.maker, tuple(args[:16]))
        elif code == pickle.OBJ:
            maker, *args = self._marked()
            value = Object(maker.maker, tuple(args))
        elif code in (pickle.PERSID, pickle.BINPERSID):
            self.persistent.append(self._line() if code == pickle.PERSID else self._stack.pop())
            value = Object(PERSISTENT, (self.persistent[-1],))
        else:
            return False
        if isinstance(value, Object) and value.maker.startswith(_JOBLIB):
            raise foreign(self._path, "a joblib file")
        self._stack.append(value)
        return True

    def _counted(self, layout: str, make: Callable[[bytes], object]) -> object:
        size = self.number(layout)
        is_large = _LARGE_BYTES <= size <= self._end - self._stream.tell()
        if is_large and make is bytes and self._leave_large:
            return LeftInFile(self._stream.seek(size, io.SEEK_CUR) - size, size)
        return make(self.take(size))

    def _edit_the_stack(self, code: bytes) -> None:
        stack = self._stack
        if code in _SKIPPED:
            self.take(_SKIPPED[code])
        elif code in _PUTS or code == pickle.MEMOIZE:
            self._memo[self._slot(_PUTS[code]) if code in _PUTS else len(self._memo)] = stack[-1]
        elif code == pickle.MARK:
            self._marks.append(len(stack))
        elif code in (pickle.APPEND, pickle.APPENDS, pickle.ADDITEMS):
            items = self._popped(1) if code == pickle.APPEND else self._marked()
            if isinstance(stack[-1], list):
                stack[-1].extend(items)
        elif code in (pickle.SETITEM, pickle.SETITEMS):
            pairs = _paired(self._popped(2) if code == pickle.SETITEM else self._marked())
            (stack[-1].items if isinstance(stack[-1], Object) else stack[-1]).update(pairs)
        elif code == pickle.BUILD:
            stack[-1].state = self._popped(1)[0]
        elif code == pickle.POP_MARK or (code == pickle.POP and self._marks[-1:] == [len(stack)]):
            self._marked()
        elif code == pickle.POP:
            stack.pop()
        elif code == pickle.DUP:
            stack.append(stack[-1])
        elif code == b"\x97":  # NEXT_BUFFER
            raise foreign(self._path, "a pickle whose arrays were saved apart from it")
        else:
            raise ValueError(f"{code!r} is no instruction of a pickle")

    def _slot(self, layout: str) -> int:
        """Reads a position in the memo, as a binary number or, without a layout, as a line."""
        return int(self.number(layout) if layout else self._line()[:20])

    def _popped(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        """Pops everything since the last mark."""
        return self._popped(len(self._stack) - self._marks.pop())


def _paired(flat: list[Any]) -> dict[object, Any]:
    return {key_of(key): value for key, value in zip(flat[::2], flat[1::2])}


def key_of(key: object) -> object:
    """Makes a key safe to hash. All but text and whole numbers become objects equal to nothing."""
    if isinstance(key, bytes):
        return key.decode("utf-8", "surrogateescape")
    return key if isinstance(key, (str, int)) else Object("a key that is no name")
