#include "cases/files/capture.hpp"

#include "cases/files/nibbles.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

Capture capture_from(Safetensors contents, const Keys& overrides) {
  Keys keys = overlay(contents.metadata, overrides);
  const auto take = [&](const std::string& key) {
    auto node = keys.extract(key);
    return node ? node.mapped() : std::string();
  };
  take("format");  // safetensors' own: the framework that wrote the file.
  if (const std::string format = take("ulpwise_format");
      !format.empty() && parse_integer(format, "ulpwise_format") != capture_format) {
    refuse("ulpwise_format is {}, and this version reads format {}", in_quotes(format),
           capture_format);
  }
  const std::string op = take("op");
  if (op.empty()) refuse("missing key 'op'; put it in the metadata or give --op");
  unpack_nibbles(contents.tensors, keys);
  const std::string kernel = take("kernel");
  const std::string clauses = take("contract");
  const Contract contract(clauses, take("arch"));
  const Problem problem = resolve(Problem(op, std::move(contents.tensors), keys));
  std::vector<std::string> unused = idle_keys(problem);
  // Whoever gives beta as 0 means it, as in BLAS.
  for (const char* addend : {"c", "prior"}) {
    if (problem.has(addend) && problem.has("beta") && problem.number("beta") == 0 &&
        !keys.contains("beta"))
      unused.push_back(fmt::format("{} has no effect without beta", addend));
  }
  return {problem, contract, kernel, unused};
}

Capture read_capture(const std::filesystem::path& path, const Keys& overrides) {
  return capture_from(parse_safetensors(map_file(path)), overrides);
}

void write_capture(const std::filesystem::path& path, const Capture& capture) {
  const Problem problem = resolve(capture.problem);
  Keys metadata = problem.keys();
  metadata["op"] = problem.op();
  metadata["ulpwise_format"] = std::to_string(capture_format);
  if (!capture.kernel.empty()) metadata["kernel"] = capture.kernel;
  if (!capture.contract.clauses().empty()) metadata["contract"] = capture.contract.name();
  if (!capture.contract.arch().empty()) metadata["arch"] = capture.contract.arch();
  Tensors tensors = problem.tensors();
  pack_nibbles(tensors, metadata);
  write_safetensors(path, {tensors, metadata});
}

}  // namespace ulpwise
