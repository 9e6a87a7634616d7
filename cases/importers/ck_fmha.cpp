// The attention examples of Composable Kernel, whose options are written -name=value.
#include <algorithm>

#include "cases/importers/import.hpp"
#include "cases/keys.hpp"
#include "cases/per_tensor.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view ck_tuning =
    "-v -kname -warmup -repeat -timer -json -jsonfile -num_splits -pack_gqa -deterministic "
    "-drop_seed "
    "-drop_offset -drop_prefs -rotary_interleaved -range_q -range_k -range_v -range_p -range_o";

class FmhaLine {
 public:
  FmhaLine(std::span<const std::string> words, bool backward, Import& imported)
      : options_(words, backward ? "tile_example_fmha_bwd" : "tile_example_fmha_fwd"),
        imported_(imported),
        backward_(backward),
        keys_{{"op", backward ? "sdpa-backward" : "sdpa"}} {}

  Keys read() {
    keys_["dtype"] =
        options_.looked_up("-prec", "fp16", {{"fp16", "fp16"}, {"bf16", "bf16"}, {"fp32", "fp32"}});
    keys_["seed"] = options_.take("-seed", "11939");
    keys_["inputs"] = options_.looked_up("-init", "uf",
                                         {{"ui", "integers"},
                                          {"0", "integers"},
                                          {"ni", "integers"},
                                          {"uf", "positive"},
                                          {"1", "positive"},
                                          {"nf", "normal"},
                                          {"tf", "sin"},
                                          {"2", "sin"}});
    const std::string scale = options_.take("-scale_s -scale", "0");
    if (parse_number(scale, "the scale") != 0) keys_["scale"] = scale;
    keys_["softcap"] = options_.take("-logits_soft_cap", "0");
    if (options_.is_set("-lse")) with_ += "+lse";
    read_sizes();
    read_mask();
    read_bias();
    read_layouts();
    require_off();
    options_.finish(ck_tuning, imported_);
    keys_["with"] = with_;
    keys_["strides"] = strides_.text();
    return keys_;
  }

 private:
  std::int64_t size(const std::string& key) const { return parse_integer(keys_.at(key), key); }

  void read_sizes() {
    const auto read = [&](const char* key, const char* option, const std::string& fallback) {
      std::string given = options_.take(option, "-1");
      if (given.ends_with(',')) given.pop_back();  // CK's own scripts have "-d=16,".
      if (given.find(',') != std::string::npos) options_.unsupported(option, given);
      keys_[key] = parse_integer(given, option) < 0 ? fallback : given;
    };
    read("batch", "-b", "2");
    read("heads", "-h", "8");
    read("kv_heads", "-h_k", keys_["heads"]);
    read("seq_q", "-s", "3328");
    read("seq_kv", "-s_k", keys_["seq_q"]);
    read("head_dim", "-d", "128");
    read("head_dim_v", "-d_v", keys_["head_dim"]);
    grouped_ = options_.looked_up("-mode", "0", {{"0", "batch"}, {"1", "group"}}) == "group";
    if (grouped_)
      imported_.note("-mode=1: the lengths are drawn here, and -s and -s_k are the longest");
    if (const std::int64_t page = options_.integer("-page_block_size", "0"); page > 0) {
      keys_["page_size"] = std::to_string(page);
      with_ += "+block_table";
    }
    if (grouped_) with_ += "+q_offsets";
  }

  void read_mask() {
    const std::string given = options_.take("-mask", "0");
    if (given == "0") return;
    const std::vector<std::string> parts = split(normalised(given, '-'), ":,");
    const std::string kind = parts.empty()     ? ""
                             : parts[0] == "1" ? "t"
                             : parts[0] == "2" ? "b"
                                               : parts[0];
    const auto number = [&](int index) { return parse_integer(parts[index], "-mask"); };
    std::int64_t left = -1, right = 0;
    if ((kind == "xt" || kind == "xb") && parts.size() == 2) {
      // xFormers' window has so many keys around the diagonal.
      if (number(1) > 0) right = number(1) - 1 - (left = number(1) / 2);
    } else if ((kind == "t" || kind == "b") &&
               (parts.size() == 3 || (parts.size() == 4 && number(3) == 0))) {
      left = std::max<std::int64_t>(number(1), -1);
      right = std::max<std::int64_t>(number(2), -1);
    } else if ((kind != "t" && kind != "b") || parts.size() != 1) {
      options_.unsupported("-mask", given);
    }
    keys_.insert({{"align", kind.ends_with('t') ? "top-left" : "bottom-right"},
                  {"window_left", std::to_string(left)},
                  {"window_right", std::to_string(right)}});
  }

  void read_bias() {
    const std::string given = normalised(options_.take("-bias", "n"));
    const std::size_t colon = given.find(':');
    const std::string kind = given.substr(0, colon);
    const std::int64_t rank =
        colon == given.npos ? 0 : parse_integer(given.substr(colon + 1), "-bias");
    if (given.starts_with('a') || kind == "2") {
      with_ += "+alibi_slopes";
      if (rank > 0) keys_["unshared"] = "true";
    } else if (given.starts_with('e') || kind == "1") {
      with_ += "+bias";
      const std::int64_t matrix = element_count({size("seq_q"), size("seq_kv")});
      if (rank < 2)
        strides_.named["bias"] = sizes_text({0, rank == 1 ? matrix : 0, size("seq_kv"), 1});
    } else if (given != "n" && given != "0") {
      options_.unsupported("-bias", given);
    }
    if (!backward_) return;
    with_ += "+dq+dk+dv";
    if (options_.is_set("-dbias")) with_ += "+dbias";
  }

  // A tensor that is stored in another order than the inputs' is a matter of strides.
  void read_layouts() {
    const bool heads_first = options_.integer("-iperm", "1") != 0;
    const bool same_output = (options_.integer("-operm", "1") != 0) == heads_first;
    const bool v_by_columns = options_.looked_up("-vlayout", "r", {{"r", "r"}, {"c", "c"}}) == "c";
    keys_["layout"] = heads_first ? "bhsd" : "bshd";
    if (v_by_columns && (grouped_ || keys_.contains("page_size")))
      options_.unsupported("-vlayout", "c");
    if (grouped_)
      return imported_.note("-mode=1: tokens are packed as T,H,D, whatever -iperm and -operm say");
    const std::int64_t width = size("head_dim_v"), heads = size("heads"), queries = size("seq_q");
    if (!same_output) {
      const std::int64_t batch = element_count({heads, queries, width});
      strides_.named[backward_ ? "do" : "o"] =
          sizes_text({batch, width, (heads_first ? heads : queries) * width, 1});
    }
    if (v_by_columns) {
      const std::int64_t keys = size("seq_kv"),
                         batch = element_count({size("kv_heads"), keys, width});
      strides_.named["v"] =
          heads_first ? "transposed" : sizes_text({batch, 1, keys, size("kv_heads") * keys});
    }
  }

  void require_off() {
    for (const auto& [option, off] : Keys{{"-p_drop", "0"},
                                          {"-s_knew", "0"},
                                          {"-rotary_dim", "0"},
                                          {"-cache_batch_idx", "0"},
                                          {"-init_sink", "0"},
                                          {"-s_kpad", "-1"},
                                          {"-s_qpad", "-1"}}) {
      const std::string given = options_.take(option, off);
      if (given.find(',') != given.npos || parse_number(given, option) != parse_number(off, option))
        options_.unsupported(option, given);
    }
    options_.looked_up("-squant -qscale", "0", {{"0", ""}, {"auto", ""}, {"n", ""}});
  }

  CommandOptions options_;
  Import& imported_;
  bool backward_, grouped_ = false;
  Keys keys_;
  std::string with_;
  PerTensor strides_{.common = "packed"};
};

}  // namespace

Keys read_ck_forward(std::span<const std::string> words, Terms& /*terms*/, Import& imported) {
  return FmhaLine(words, false, imported).read();
}

Keys read_ck_backward(std::span<const std::string> words, Terms& /*terms*/, Import& imported) {
  return FmhaLine(words, true, imported).read();
}

}  // namespace ulpwise
