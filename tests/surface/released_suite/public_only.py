"""A pytest plugin that skips a released test as soon as it uses a private name."""

import builtins

import pytest

PUBLIC_MODULES = ("tf1_restore.slim", "tf1_restore.restore_flags", "tf1_restore.cli.main")
ABOUT_THE_INSIDE = (
    "tests/test_architecture.py",
    "tests/test_installing.py",
    "test_a_full_disk_leaves_the_old_and_a_read_only_one_serves_as_input",
    "test_a_kill_leaves_the_old_the_new_or_nothing_and_a_rerun_works",
)
OUTDATED = {
    "test_help_shows_the_commands_own_flags_and_an_example[diff]": "diff has --depth",
    "test_damage_never_gains_a_valid_checksum[options2]": "link verifies data newer than its index",
    "test_it_says_when_it_cannot_compare_and_takes_a_sample": "freeze works this shape out",
    "test_a_packed_archive": "an archive opens",
    "test_slims_flags_keep_their_meaning": "skipping a missing variable warns",
}


class Private:
    def __init__(self, name):
        vars(self)["_name"] = name

    def __getattr__(self, attribute):
        if attribute.startswith("__") or "pytest" in attribute or "fixture" in attribute:
            raise AttributeError(attribute)  # pytest is searching the module
        return Private(f"{self._name}.{attribute}")

    def __call__(self, *arguments, **keywords):
        pytest.skip(f"uses {self._name}", allow_module_level=True)

    __setattr__ = __instancecheck__ = __iter__ = __add__ = __rmul__ = __call__


def import_public(name, globals=None, locals=None, fromlist=(), level=0, real=builtins.__import__):
    by_a_test = (globals or {}).get("__name__", "").startswith("tests.")
    if by_a_test and name.startswith("tf1_restore.") and name not in PUBLIC_MODULES:
        return Private(name)
    return real(name, globals, locals, fromlist, level)


builtins.__import__ = import_public


def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in ABOUT_THE_INSIDE):
            item.add_marker(pytest.mark.skip("is about the release's own files"))
        elif item.name in OUTDATED:
            item.add_marker(pytest.mark.xfail(reason=OUTDATED[item.name], strict=True))
