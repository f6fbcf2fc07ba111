"""A name from a file stays text in a spreadsheet, in an error and in an offer to paste."""

import csv
import re
import subprocess
import sys

import numpy as np
import pytest

import tf1_restore as tr

W = np.ones((2, 3), "float32")


@pytest.mark.parametrize("name", ["=SUM(1)/w", "+a/w", "-a/w", "@a/w", "'=a/w"])
def test_no_cell_of_a_mapping_is_a_formula(tmp_path, name):
    text = tr.plan_restore({name: W}, {f"{name}2": W}, pair_by="order").to_mapping()
    rows = list(csv.reader(text.splitlines()))
    assert not [cell for row in rows for cell in row if cell[0] in "=+-@"]
    as_a_spreadsheet_saves_it = "".join(",".join(row) + "\r\n" for row in rows)
    for each in (text, as_a_spreadsheet_saves_it):
        (tmp_path / "m.csv").write_text(each)
        plan = tr.plan_restore({name: W}, {f"{name}2": W}, rename_file=tmp_path / "m.csv")
        assert plan.origins == {f"{name}2": name}


@pytest.mark.parametrize("flags", [[], ["--exclude=b"], ["--pair_by=order"], ["--rename=w=v"]])
def test_a_line_break_in_a_name_begins_no_line(cli, tmp_path, flags):
    source = tr.write_checkpoint(tmp_path / "a/m", {"a\nbc/w": W, "a\nbc/v": W})
    target = tr.write_checkpoint(tmp_path / "b/m", {"n/a\nbc/w": W})
    outcome = cli("plan", source, target, *flags)
    assert outcome.status == 1 and "a\\nbc" in outcome.out + outcome.err
    assert not re.search(r"(?m)^\s*bc", outcome.out + outcome.err)


@pytest.mark.parametrize("scope", ["a\nb", "it's\ta"])
def test_an_offer_with_such_a_name_can_be_pasted(cli, tmp_path, scope):
    source = tr.write_checkpoint(tmp_path / "a/m", {f"{scope}/p/w": W, f"{scope}/q/w": W})
    target = tr.write_checkpoint(tmp_path / "b/m", {"net/w": W})
    outcome = cli("plan", source, target, "--pair_by=order")
    offer = re.findall(r"--rename=.*", outcome.out + outcome.err)[0]
    command = f"{sys.executable} -m tf1_restore plan {source} {target} {offer}"
    assert subprocess.run(["bash", "-c", command]).returncode == 0


def test_a_renamed_average_of_such_a_name_still_follows_its_weight():
    average = "ema/a\tb/w/ExponentialMovingAverage"
    plan = tr.plan_restore({"a\tb/w": W, average: W}, {"a\tb/w": W}, rename="ema=", ema=True)
    assert plan.origins == {"a\tb/w": average} and not plan.problems


def test_towers_of_such_names_are_offered_a_part_each():
    source = {"w": W, "b": W[0]}
    target = {f"t{n}a\tb/{name}": value for n in (0, 1) for name, value in source.items()}
    (problem,) = tr.plan_restore(source, target).problems
    assert problem.fix.count("Part") == 2


def test_such_a_name_keeps_its_remark():
    source = {"a\tb/w": W, "v": W, "v/ExponentialMovingAverage": W}
    (skipped,) = tr.plan_restore(source, {"a\tb/w": W[:1], "v": W}, on_mismatch="skip").warnings
    assert skipped.details[0].startswith("a\\tb/w: ")
    (missing,) = tr.plan_restore(source, {"a\tb/w": W, "v": W}, ema=True).problems
    assert missing.details[0].startswith("a\\tb/w (has no moving average")
