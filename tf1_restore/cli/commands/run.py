"""`tf1-restore run`."""

from __future__ import annotations

import mmap
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Callable, NoReturn

from tf1_restore.cli import screen
from tf1_restore.cli.main import FAILED, FINDING, FINE
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form
from tf1_restore.core.plan.document import PlanDocument
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.spelling import Spelling
from tf1_restore.core.wording import printable_lines
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.restore_flags.argparse_flags import add_flags, read_flags
from tf1_restore.restore_flags.given import GivenFlags, request_from
from tf1_restore.storage.fs import files
from tf1_restore.tools.launch.script import (
    Script,
    after_importing_tensorflow,
    end_process,
    take_back_streams,
)

if TYPE_CHECKING:
    from tf1_restore.core.argument_types import Graph
    from tf1_restore.session.restore.request import Request
    from tf1_restore.tools.launch.restoring import Restoring


def add_arguments(parser: Parser) -> None:
    parser.add_script("--restore_from=pretrained/ --exclude=logits train.py --lr=0.1")
    add_flags(parser, Spelling())
    parser.add_argument(
        "--restore_train_dir",
        help="A directory that the trainer may resume from, though the run in it began otherwise.",
    )


def run(args: Arguments) -> Callable[[], int]:
    given = read_flags(args, Spelling())
    if not given.source:
        raise UsageError("--restore_from is needed, before the script's name.")
    parse_options({name: value for name, value in given.options.items() if name in RESTORE_OPTIONS})
    # The trainer may change its directory.
    paths = {n: files.absolute(v) for n, v in given.options.items() if OPTIONS[n].form is Form.PATH}
    given = replace(given, source=files.absolute(given.source), options={**given.options, **paths})
    train_dir = files.absolute(args.restore_train_dir) if args.restore_train_dir else None
    return partial(_run, Script.of(args.paths), given, train_dir, args.json)


def _run(script: Script, given: GivenFlags, train_dir: str | None, as_json: bool) -> int:
    """The trainer's exceptions and its exit status pass through."""
    succeeded = mmap.mmap(-1, 1)  # a forked child that trains shares it
    watchers: list[Restoring] = []

    def succeed() -> None:
        succeeded[0] = 1

    def end_dry_run(plan: Plan) -> NoReturn:
        take_back_streams()
        screen.show(PlanDocument(plan), as_json)
        end_process(FINDING if plan.problems else FINE)

    def begin() -> None:
        from tf1_restore.tools.launch.restoring import Restoring

        def request_for(graph: Graph) -> Request:
            return request_from(given, {"graph": graph})

        watchers.append(Restoring(request_for, train_dir, succeed, end_dry_run))

    after_importing_tensorflow(begin)
    script.run()
    if succeeded[0] or {"-h", "--help"}.intersection(script.arguments):
        return FINE
    why = "It never used its variables in a graph-mode session of this process."
    if watchers and watchers[0].why_not_yet:
        why = watchers[0].why_not_yet
    message = f"The trainer has ended, and nothing was restored or resumed. {why}"
    take_back_streams()
    print(f"error: {printable_lines(message)}", file=sys.stderr)
    return FAILED
