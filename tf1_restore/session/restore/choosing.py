"""Chooses the job of a `Restorer`."""

from __future__ import annotations

from tf1_restore.core.errors import UsageError
from tf1_restore.session.restore.from_sources import FromSources
from tf1_restore.session.restore.job import Job
from tf1_restore.session.restore.request import Request
from tf1_restore.session.restore.restart_checks import require_harmless_resume
from tf1_restore.session.restore.resuming import Resume, checkpoint_in, mend_state_file
from tf1_restore.session.variables.replicas import is_chief


def job_for(request: Request) -> Job:
    """Decides between resuming, restoring from the sources and doing nothing, and plans that."""
    checkpoint = checkpoint_in(request.train_dir)
    feed = bool(request.settings["feed"])
    if request.train_dir is not None and checkpoint:
        require_harmless_resume(request, checkpoint.prefix)
        by_names = any(options.get("pair_by") == "names" for options in request.option_sets())
        job = Resume(request.graph, checkpoint, request.spell, feed=feed, by_names=by_names)
        if is_chief(job.restored()) and not request.dry_run:
            mend_state_file(request.train_dir, checkpoint)
        return job
    if request.source is not None:
        return FromSources(
            request.graph,
            request.source,
            request.choose_variables if request.variables is None else request.variables,
            request.source_options,
            feed=feed,
            target_session=request.target_session,
            optional=request.optional,
            ignored=request.ignored,
        )
    if not request.is_from_flags:  # None is what `latest_checkpoint` gives for a wrong path
        raise UsageError(
            "The source is None. If it came from tf.train.latest_checkpoint, pass the "
            "directory itself."
        )
    if request.source_options.get("min_coverage"):
        raise UsageError(
            "No source is given, so 0% of the parameters get a value, and min_coverage "
            f"asks for more. To start afresh, add {request.spell('min_coverage', '0')}"
        )
    return Job(request.graph)
