"""The released surface: `public_surface.json`, and what that record does not spell out."""

import json

from tests.support.places import ROOT

RECORD = json.loads((ROOT / "tests" / "public_surface.json").read_text())

# The keywords behind `**options` and `**filters`, each with its default.
FILTERS = {"include": None, "exclude": None, "match": "auto", "on_unmatched": "error"}
RENAMES = dict.fromkeys(["rename", "rename_file", "rename_preset"])
REWRITE = {**FILTERS, **RENAMES, "on_missing": "error", "ema": False}
OPTIONS = {
    **REWRITE,
    "on_mismatch": "error",
    "cast": False,
    "training_state": False,
    **dict.fromkeys(["transpose", "reshape", "input_channels", "vocabulary", "overlap"]),
}
RESTORE = {**OPTIONS, "variables": None, "initialize_rest": False, "feed": False}
RESTORER = {**RESTORE, "graph": None, "train_dir": None}
KEYWORDS = {
    **dict.fromkeys(["check", "export", "list_tensors", "summarize"], FILTERS),
    **dict.fromkeys(["Part", "Restorer", "plan_restore"], OPTIONS),
    **dict.fromkeys(["restore", "copy_variables"], RESTORE),
    "restorer": RESTORER,
    "from_bert_flags": {**RESTORER, "on_missing": "skip", "training_state": True},
    "from_slim_flags": {
        **RESTORER,
        "match": "slim",
        "on_unmatched": "warn",
        "training_state": True,
    },
    "diff": {**FILTERS, **RENAMES},
    "import_meta_graph": {**OPTIONS, "training_state": True},
    "rewrite": REWRITE,
    "rename": {
        **{name: default for name, default in REWRITE.items() if name != "rename"},
        **dict.fromkeys("strip_training_state reset_step link overwrite dry_run".split(), False),
        **dict.fromkeys(["dtype", "progress"]),
    },
}
SCAFFOLD = dict.fromkeys(
    "init_fn ready_op ready_for_local_init_op local_init_op summary_op saver".split()
)
CHOICES = {
    "match": ["auto", "slim"],
    "on_missing": ["error", "skip"],
    "on_mismatch": ["error", "skip"],
    "on_unmatched": ["error", "warn"],
    "rename_preset": ["old_rnn"],
}

# Each error, with all the others that an `except` catches it by.
ERRORS = {
    "Error": "",
    "CheckpointError": "Error",
    "NoCheckpointError": "CheckpointError Error",
    "UsageError": "Error ValueError",
    "PlanError": "Error ValueError",
    "MissingDependencyError": "Error ImportError",
}

FIELDS = {
    "Tensor": "name shape dtype role size",
    "Summary": "name shape dtype values statistics",
    "Statistics": "min max mean deviation histogram zeros nan infinite",
    "Difference": "added removed reshaped changed same",
    "Reshaped": "name old_shape new_shape",
    "Changed": "name old_dtype new_dtype count elements max_change relative_change",
    "CheckReport": "prefix checked findings",
    "Finding": "name kind message",
    "GraphDescription": "path tensorflow_version tags nodes inputs outputs variables devices",
    "Input": "name op dtype shape",
    "Frozen": "graph_def inputs outputs compared comparison warnings repairs",
    "Problem": "kind message fix names details",
}

# In these enums each member is named after its string.
WORDS = {
    "Action": "restore write select",
    "Role": "weight statistic moving_average optimizer step",
    "StepKind": "transpose reshape input_channels vocabulary overlap zero",
    "FindingKind": "unreadable nan infinity",
    "ProblemKind": "missing mismatch unmatched ambiguous collision conflict empty object_based "
    "skipped unlisted layout vocabulary",
}
REASONS = {
    "NOT_INCLUDED": "not included",
    "EXCLUDED": "excluded",
    "TRAINING_STATE": "training state",
    "MISSING": "missing from the source",
    "MISMATCH": "shape or dtype mismatch",
    "NOT_LISTED": "not among the listed variables",
    "WEIGHT_NOT_RESTORED": "follows a weight that is not restored",
    "NOT_A_DESTINATION": "nothing is copied onto it",
    "NOT_SAVED": "not stored by the graph's saver",
    "NOT_IN_MODEL": "not in the model",
    "VARIABLE_SKIPPED": "its variable is skipped",
    "AVERAGE_TAKEN": "its moving average is taken",
    "MOVING_AVERAGE": "moving average",
    "DISPLACED": "displaced by a rename",
    "BOOKKEEPING": "bookkeeping",
}
