"""A reference that is traced and saved, as the operation of a plug-in in C."""

import json

import pytest
import torch
import ulpwise
from test_functions import command

SOURCE = """
#include <ulpwise/plugin.h>

static const char* launch(void* state, const UlpwiseCall* call, void* workspace, void* stream) {
  const DLTensor *x = ulpwise_tensor(call, "x"), *y = ulpwise_tensor(call, "y");
  const float *in = x->data, *gain = ulpwise_tensor(call, "gain")->data;
  for (int64_t i = 0; i < x->shape[0]; ++i) {
    for (int64_t j = 0; j < x->shape[1]; ++j) {
      const float value = in[i * x->strides[0] + j * x->strides[1]];
      float* out = (float*)y->data + i * y->strides[0] + 2 * j * y->strides[1];
      out[0] = value * *gain;
      out[y->strides[1]] = value * (j % PERIOD + 1);
    }
  }
  return NULL;
}

const UlpwisePlugin* ulpwise_plugin(void) {
  static const UlpwisePlugin plugin = {
      ULPWISE_PLUGIN_VERSION, "mine", "ramp.safetensors", "host", launch};
  return &plugin;
}
"""


class Ramp(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(1.7))

    def forward(self, x):
        return torch.stack([x * self.gain, x * (torch.arange(x.shape[1]) + 1)], -1).flatten(1)


def test_a_saved_trace_gets_suites_at_its_traced_sizes(tmp_path, build_plugin):
    keys = {"free": {"x": "T width"}, "width": [100]}
    ulpwise.save_operation(tmp_path / "ramp.safetensors", Ramp(), torch.randn(4, 8), **keys)
    (tmp_path / "mine.c").write_text(SOURCE)

    def run(period, *words):
        plugin = tmp_path / build_plugin(tmp_path / "mine.c", f"-DPERIOD={period}")
        return command("run", *words, "--plugin", plugin, "--json")

    done = run(1000, "standard")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0 and {record["outcome"] for record in records} == {"pass"}
    assert {record["problem"]["width"] for record in records} >= {1, 7, 8, 9, 35}
    done = run(32, "standard", "--save-failures", tmp_path / "failures")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert {record["problem"]["width"] for record in records if record["outcome"] == "fail"} == {35}
    assert command("check", *(tmp_path / "failures").iterdir()).returncode == 1
    assert run(64, "--width", "100").returncode == 1
    assert "was not traced at t=4 width=99" in run(64, "--width", "99").stderr


def test_an_input_that_constants_came_from_keeps_its_values(tmp_path, build_plugin):
    def reference(x, steps, gain):
        return torch.stack([x * gain, x * (steps + 1)], -1).flatten(1)

    inputs = torch.randn(4, 8), torch.arange(8).repeat(4, 1), torch.tensor(1.7)
    ulpwise.save_operation(tmp_path / "ramp.safetensors", reference, *inputs)
    (tmp_path / "mine.c").write_text(SOURCE)
    words = "run", "--plugin", tmp_path / build_plugin(tmp_path / "mine.c", "-DPERIOD=8")
    for flags in (("--inputs", "steps:3"), ("--strides", "steps:broadcast")):
        done = command(*words, *flags)
        assert done.returncode == 2 and "the values that 'steps' had" in done.stderr
    assert command(*words, "--inputs", "x:3", "--strides", "broadcast").returncode == 0


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        (lambda x: x * 2 if x.sum() > 0 else x * 3, "path depends"),
        (lambda x: x.mul_(2), "writes to 'x'"),
        (lambda x: x.argmax(-1), "return reals, int32"),
        (lambda x: x.new_ones(len(x) ** 2) * x.sum(), "no multiple or part"),
    ],
)
def test_a_trace_that_other_cases_would_outgrow_is_refused(tmp_path, reference, reason):
    with pytest.raises(ulpwise.BadInput, match=reason):
        path, x = tmp_path / "mine.safetensors", torch.randn(4, 8)
        ulpwise.save_operation(path, reference, x, free={"x": "rows _"})
