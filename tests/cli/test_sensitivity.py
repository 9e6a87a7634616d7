"""The scorecard's table of the smallest errors that are caught."""

import json


def test_the_smallest_errors_caught_stand_beside_those_made(ulpwise):
    words = ("scorecard", "smoke", "--target", "host", "--kernel", "softmax+16-bit-sum")
    rows = json.loads(ulpwise(*words, "--json").stdout)["sensitivity"]
    table = {(row["type"], row["clause"]): row for row in rows}
    assert ("bf16", "tf32") not in table

    plain = table["bf16", "default"]
    assert plain["kernel"] == "softmax"
    assert 2**-11 < plain["uniform"]["made"] < 2**-8
    # Far less than an ulp already rounds some element the wrong way.
    assert 2**-20 < plain["uniform"]["caught"] < 2**-13
    assert 0 < plain["one_element"]["ratio"] < 3

    narrow = table["bf16", "16-bit-sum"]
    assert narrow["needs_clause"] and narrow["kernel"] == "softmax+16-bit-sum"
    assert narrow["uniform"]["made"] < narrow["uniform"]["caught"] < 0.15
    assert "| softmax y | bf16 | 16-bit-sum |" in ulpwise(*words).stdout
