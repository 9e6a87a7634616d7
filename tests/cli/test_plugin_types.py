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
  static const UlpwisePlugin plugin = {
      ULPWISE_PLUGIN_VERSION, "teller", "gemm", TARGET, launch, declines};
  return &plugin;
}
"""


def test_the_widths_of_fp4_and_fp6_are_dlpacks(ulpwise, tmp_path, build_plugin):
    (tmp_path / "teller.c").write_text(SOURCE)
    plugin = build_plugin(tmp_path / "teller.c", '-DTARGET="host"')
    records = ulpwise.records("run", "--plugin", plugin, "--dtype", "e2m1,e2m3,e4m3", status=3)
    assert [record["reason"] for record in records] == [
        f"code {code}, {width} bits, flags 4" for code, width in ((17, 4), (15, 6), (10, 8))
    ]


def test_a_plugin_must_say_whose_memory_it_takes(ulpwise, tmp_path, build_plugin):
    (tmp_path / "teller.c").write_text(SOURCE)
    for target in ("auto", ""):
        plugin = build_plugin(tmp_path / "teller.c", f'-DTARGET="{target}"')
        assert "hip, cuda or host" in ulpwise.refusal("run", "--plugin", plugin)
