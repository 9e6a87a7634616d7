#include "oracle/diagnosis/rival.hpp"

#include <array>

#include "oracle/problem/text.hpp"

namespace ulpwise {

Rival with_key(std::string cause, std::string story, std::string key, std::string value) {
  return {std::move(cause), std::move(story),
          [key = std::move(key), value = std::move(value)](Problem& problem) {
            problem.set(key, value);
          }};
}

void add_ignored(std::vector<Rival>& rivals, const Problem& problem,
                 std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (!problem.has(name)) continue;
    rivals.push_back({"ignored-" + normalised(name, '-'), fmt::format("'{}' being ignored", name),
                      [name](Problem& other) { other = resolve(other.erase(name)); }});
  }
}

void add_confused_types(std::vector<Rival>& rivals, const Problem& problem,
                        const std::vector<std::string>& names) {
  using enum Type;
  struct Confusion {
    const char *cause, *story;
    std::map<Type, Type> taken_as;
  };
  const std::array<Confusion, 3> confusions{{
      {"fp8-flavour",
       "OCP and FNUZ fp8 being taken for each other",
       {{e4m3, e4m3fnuz}, {e4m3fnuz, e4m3}, {e5m2, e5m2fnuz}, {e5m2fnuz, e5m2}}},
      {"fp8-flavour",
       "e4m3 and e5m2 being taken for each other",
       {{e4m3, e5m2}, {e5m2, e4m3}, {e4m3fnuz, e5m2fnuz}, {e5m2fnuz, e4m3fnuz}}},
      {"element-type", "fp16 and bf16 being taken for each other", {{fp16, bf16}, {bf16, fp16}}},
  }};
  for (const Confusion& confusion : confusions) {
    Tensors confused;
    for (const std::string& name : names) {
      const Tensor& tensor = problem.tensor(name);
      if (!confusion.taken_as.contains(tensor.type())) continue;
      confused.emplace(name, Tensor::view(confusion.taken_as.at(tensor.type()), tensor.shape(),
                                          tensor.data(), tensor.strides()));
    }
    if (confused.empty()) continue;
    rivals.push_back({confusion.cause, confusion.story, [confused](Problem& other) {
                        for (const auto& [name, tensor] : confused) other.set(name, tensor);
                      }});
  }
}

Tensor mapped(const Tensor& tensor, Type type,
              const std::function<double(double, std::int64_t)>& function) {
  Tensor result(type, tensor.shape());
  for (std::int64_t i = 0; i < tensor.size(); ++i) result.set(i, function(tensor.at(i), i));
  return result;
}

}  // namespace ulpwise
