"""Writes docs/python.md and the table in docs/options.md from the code. `make docs` runs it."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import re
import sys
import textwrap
from pathlib import Path
from typing import Iterator

from absl import flags

import tf1_restore
from tf1_restore import restore_flags, slim
from tf1_restore.core import options
from tf1_restore.core.options import OPTIONS, SESSION_OPTIONS, Form, Option
from tf1_restore.core.spelling import PYTHON

PAGE = Path(__file__).parent.parent / "docs" / "python.md"
OPTIONS_PAGE = PAGE.with_name("options.md")
_HEAD = "# Python reference\n\n<!-- `make docs` writes this page from the docstrings. -->"
_TAKES = {
    Form.SWITCH: "On or off",
    Form.SHARE: "0 to 1",
    Form.PATH: "A path",
    Form.PATTERNS: "Patterns",
    Form.RULES: "A list",
}
# Callers receive these, and never build them.
_RECEIVED = (tf1_restore.Checkpoint, tf1_restore.ImportedModel)


def public_names() -> Iterator[tuple[str, object]]:
    """Each module, function, class, method and property, in the page's order."""
    for module in (tf1_restore, restore_flags, slim):
        yield module.__name__, module
        prefix = "" if module is tf1_restore else module.__name__.rpartition(".")[2] + "."
        for name in [*module.__all__, *(["CheckpointReader"] if module is slim else [])]:
            item = getattr(module, name)
            yield prefix + name, item
            if inspect.isclass(item):
                yield from ((f"{prefix}{name}.{n}", getattr(item, n)) for n in _members(item))


def _members(cls: type) -> list[str]:
    return [
        name
        for base in cls.__mro__
        if base.__module__.startswith("tf1_restore")
        for name, member in vars(base).items()
        if not name.startswith("_")
        and (inspect.isfunction(member) or isinstance(member, (property, staticmethod)))
    ]


def parameters(item: object) -> list[inspect.Parameter] | None:
    """What a caller passes; None for what is never called."""
    if inspect.isclass(item):
        made_for_us = dataclasses.is_dataclass(item) or issubclass(item, (enum.Enum, *_RECEIVED))
        if made_for_us or not inspect.isfunction(item.__init__):
            return None
    elif not inspect.isfunction(item):
        return None
    return [p for p in inspect.signature(item).parameters.values() if p.name != "self"]


def documented_name(parameter: inspect.Parameter) -> str:
    """A parameter's name as it stands under `Args:`."""
    return f"**{parameter.name}" if parameter.kind is parameter.VAR_KEYWORD else parameter.name


def keywords(item: object, parameter: inspect.Parameter) -> list[str]:
    """The keywords that a parameter such as `**options: Unpack[FilterKeywords]` stands for."""
    (name,) = re.findall(r"Unpack\[(\w+)\]", parameter.annotation)
    # A module may import the class for type checkers alone.
    typed_dict = getattr(options, name, None) or getattr(sys.modules[item.__module__], name)
    return list(typed_dict.__annotations__)


def sections(item: object) -> tuple[str, dict[str, str]]:
    """A docstring's prose, and the text under each of its headings."""
    doc = inspect.cleandoc(item.__doc__ or "")
    prose, *rest = re.split(r"^(Args|Attributes|Example):\n", doc, flags=re.MULTILINE)
    return prose, {h: textwrap.dedent(text).strip() for h, text in zip(rest[::2], rest[1::2])}


def entries(text: str) -> dict[str, str]:
    """The names under `Args:` or `Attributes:`, each with its text."""
    return dict(line.split(": ", 1) for line in re.sub(r"\n +", " ", text).splitlines())


def _call(name: str, listed: list[inspect.Parameter]) -> str:
    plain = [parameter.replace(annotation=parameter.empty) for parameter in listed]
    named = [p.replace(default="FLAGS") if p.default is flags.FLAGS else p for p in plain]
    text = name + str(inspect.Signature(named)).replace("'FLAGS'", "FLAGS")
    return f"```text\n{textwrap.fill(text, 100, subsequent_indent='    ')}\n```"


def _blocks(name: str, item: object) -> Iterator[str]:
    prose, parts = sections(item)
    listed = parameters(item)
    if item is not tf1_restore:
        is_member = "." in name and name.split(".")[-2][0].isupper()
        yield f"{'###' if is_member else '##'} {name}"
    if listed is not None:
        yield _call(name, listed)
    yield prose.strip()
    if isinstance(item, enum.EnumMeta):
        yield textwrap.fill(f"The members are {', '.join(f'`{m.name}`' for m in item)}.", 100)
    described = entries(parts.get("Args") or parts.get("Attributes", ""))
    for parameter in listed or ():
        if parameter.kind is parameter.VAR_KEYWORD:
            # A `TypedDict` cannot drop a key of its base, and `rename` refuses its namesake.
            names = [f"`{each}`" for each in keywords(item, parameter) if each != name]
            described[documented_name(parameter)] += f" They are {', '.join(names)}."
    order = list(map(documented_name, listed)) if listed else list(described)
    rows = [f"| `{each}` | {described[each]} |" for each in order]
    if rows:
        yield "\n".join(
            [f"| {'Argument' if listed else 'Attribute'} | Meaning |", "|---|---|", *rows]
        )
    if "Example" in parts:
        yield f"```pycon\n{parts['Example']}\n```"


def page() -> str:
    blocks = (block for name, item in public_names() for block in _blocks(name, item))
    return re.sub(r"docs/(\w+\.md)", r"[\1](\1)", "\n\n".join([_HEAD, *blocks])) + "\n"


def _option_row(option: Option) -> str:
    keyword = f"`{option.name}`" if option.name in SESSION_OPTIONS else ""
    flag = f"`--{PYTHON.flag_name(option.name)}`"
    choices = [
        f"`{choice}`{' (default)' if choice == option.default else ''}" for choice in option.choices
    ]
    takes = ", ".join(choices) or _TAKES[option.form]
    more = f" [More]({option.manual})" if option.manual else ""
    return f"| {keyword} | {flag} | {takes} | {option.help}{more} |"


def options_page() -> str:
    """docs/options.md as it is, with a new table of options."""
    header = "| Keyword | Flag of a training binary | Takes | Meaning |\n|---|---|---|---|\n"
    table = header + "".join(_option_row(option) + "\n" for option in OPTIONS.values())
    text = OPTIONS_PAGE.read_text(encoding="utf-8")
    return re.sub(r"(?m)^\| Keyword \|.*\n(\|.*\n)*", lambda _: table, text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    OPTIONS_PAGE.write_text(options_page(), encoding="utf-8")
