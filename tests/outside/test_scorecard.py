"""It takes minutes, and so is no part of ctest."""

import json

HOST = ("--target", "host")


def test_the_scorecard_catches_every_fault_with_no_false_alarm(ulpwise):
    card = json.loads(ulpwise("scorecard", "--quick", "--json", *HOST).stdout)
    assert card["caught"] == card["faults"] > 200
    assert card["false_alarms"] == 0 and card["sound_runs"] > 3000
    # From each fault's first failure alone, and with no experiments.
    assert card["right_cause_first"] > 0.75 * card["faults"]
