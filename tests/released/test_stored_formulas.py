"""formulas-1 holds captures of traced references, with what the release that made them found."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "formulas-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_formula_keeps_its_outputs_and_verdict(ulpwise, name):
    status = int(EXPECTED[name]["outcome"] == "fail")
    [record] = ulpwise.records("check", FOLDER / f"{name}.safetensors", status=status)
    assert EXPECTED[name] == {
        "outcome": record["outcome"],
        "outputs": [output["name"] for output in record["outputs"]],
        "causes": record["causes"][:1],
    }
