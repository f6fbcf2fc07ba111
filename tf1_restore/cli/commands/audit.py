"""`tf1-restore audit`."""

from __future__ import annotations

import os
import sys
import traceback
from functools import partial
from typing import TYPE_CHECKING, Callable, NoReturn

from tf1_restore.cli import screen
from tf1_restore.cli.main import FAILED, FINDING, FINE
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.tools.launch.audit.report import Audit, AuditDocument
from tf1_restore.tools.launch.script import (
    Script,
    after_importing_tensorflow,
    end_process,
    take_back_streams,
)

if TYPE_CHECKING:
    from tf1_restore.tools.launch.audit.auditor import Auditor


def add_arguments(parser: Parser) -> None:
    parser.add_script("train.py --init_checkpoint=pretrained/model.ckpt")


def run(args: Arguments) -> Callable[[], int]:
    return partial(_audit, Script.of(args.paths), args.json)


def _audit(script: Script, as_json: bool) -> NoReturn:
    """Whatever the trainer prints goes to standard error, so that the report stands alone."""
    sys.stdout.flush()
    own_output = os.dup(1)
    os.dup2(2, 1)
    auditors: list[Auditor] = []

    def finish(audit: Audit) -> NoReturn:
        take_back_streams()
        sys.stdout = os.fdopen(own_output, "w", errors="backslashreplace")
        screen.show(AuditDocument(audit), as_json)
        end_process(FAILED if audit.why_incomplete else FINDING if audit.findings else FINE)

    def begin() -> None:
        from tf1_restore.tools.launch.audit.auditor import Auditor

        auditors.append(Auditor(script.arguments, finish))

    after_importing_tensorflow(begin)
    try:
        script.run()
        outcome = "ended"
    except SystemExit as end:
        outcome = f"exited with {end.code!r}"
    except Exception as error:
        traceback.print_exc()
        outcome = f"failed with {type(error).__name__}"
    if not auditors:
        finish(Audit((), (), None, f"The trainer {outcome}, and never imported TensorFlow."))
    finish(auditors[0].so_far(f"The trainer {outcome} before any update of a weight."))
