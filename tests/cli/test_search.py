HOST = ("--target", "host")


def test_a_search_finds_what_the_fixed_case_misses_and_its_replay_fails(ulpwise):
    words = ("run", "--kernel", "gemm+dropped-tail", "--dtype", "fp32", "--seconds", 1, *HOST)
    suite = "format: 1\ncases: [{op: gemm, m: 16, n: 16, k: 64}]\n"
    (ulpwise.folder / "one.yaml").write_text(suite)
    fixed, found, *_ = ulpwise.records(*words, "one.yaml", status=1)
    assert (fixed["outcome"], found["name"], found["outcome"]) == ("pass", "search", "fail")
    assert any(note.startswith("saved as ulpwise-failures/") for note in found["notes"])
    assert ulpwise.shell(found["replay"]).returncode == 1


def test_a_sound_kernel_passes_a_search_a_soak_and_the_test_of_invariance(ulpwise):
    words = ("run", "--kernel", "rms-norm", "--rows", 3, "--cols", 8, "--within", "rows:1:40")
    checks = ("--seconds", 0.5, "--repeat", 3, "--invariant", "rows")
    fixed, search = ulpwise.records(*words, *checks, *HOST)
    assert fixed["notes"] == ["each row had the same bits for rows from 1 to 33"]
    assert search["outcome"] == "pass" and "aim " in search["notes"][1]


def test_a_split_that_follows_the_batch_is_found(ulpwise):
    words = ("run", "--kernel", "gemm", "--dtype", "fp32", "--m", 2, "--n", 8, "--k", 256, *HOST)
    stream_k = ("--schedule", "stream-k", "--workgroups", 3, "--within", "m:1:70")
    [record] = ulpwise.records(*words, *stream_k, "--invariant", "m", status=1)
    assert record["causes"] == ["depends-on-batch"] and "--invariant m" in record["replay"]


def test_rows_that_the_formula_ties_to_their_place_are_not_blamed(ulpwise):
    words = ("run", "--kernel", "attention", "--heads", 1, "--seq-q", 3, "--seq-kv", 8, *HOST)
    done = ulpwise(*words, "--causal", "top-left", "--invariant", "seq_q", status=3)
    assert "the reference's own rows depend on their place" in done.stdout
