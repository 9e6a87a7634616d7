import pytest

# It declines every case, with what it was told of `a`.
SOURCE = """
#include <stdio.h>
#include <ulpwise/plugin.h>

static const char* declines(void* state, const UlpwiseCall* call) {
  static char text[80];
  const DLDataType type = ulpwise_tensor(call, "a")->dtype;
  sprintf(text, "code %d, %d bits, flags %d", type.code, type.bits, (int)call->flags);
  return text;
}

static const char* launch(void* state, const UlpwiseCall* call, void* workspace, void* stream) {
  return "it was declined";
}

const UlpwisePlugin* ulpwise_plugin(void) {
  static const UlpwisePlugin plugin = {VERSION, "teller", "gemm", "host", launch, declines};
  return &plugin;
}
"""


@pytest.mark.parametrize(
    ("version", "bits"), [(1, (8, 8, 8)), ("ULPWISE_PLUGIN_VERSION", (4, 6, 8))]
)
def test_the_widths_of_fp4_and_fp6_are_dlpacks_after_version_1(
    ulpwise, tmp_path, build_plugin, version, bits
):
    (tmp_path / "teller.c").write_text(SOURCE)
    plugin = build_plugin(tmp_path / "teller.c", f"-DVERSION={version}")
    records = ulpwise.records("run", "--plugin", plugin, "--dtype", "e2m1,e2m3,e4m3", status=3)
    assert [record["reason"] for record in records] == [
        f"code {code}, {width} bits, flags 4"
        for code, width in zip((17, 15, 10), bits, strict=True)
    ]
