"""Correct use logs no warning."""

import logging


def warnings_in(caplog):
    ours = (each for each in caplog.records if each.name.startswith("tf1_restore"))
    return [each.getMessage() for each in ours if each.levelno >= logging.WARNING]
