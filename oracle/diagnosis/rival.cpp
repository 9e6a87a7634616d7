#include "oracle/diagnosis/rival.hpp"

#include <array>

#include "oracle/problem/text.hpp"

namespace ulpwise {

Rival with_key(std::string cause, std::string story, std::string key, std::string value) {
  return {std::move(cause), std::move(story),
          [key = std::move(key), value = std::move(value)](Problem& problem) { problem.set(key, value); }};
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
  constexpr std::array<std::pair<Type, Type>, 4> twins{
      {{e4m3, e4m3fnuz}, {e5m2, e5m2fnuz}, {e4m3, e5m2}, {fp16, bf16}}};
  for (const auto& [first, second] : twins) {
    for (const auto& pair : {std::pair(first, second), std::pair(second, first)}) {
      const Type real = pair.first, taken = pair.second;
      const auto is_real = [=](const Problem& in, const std::string& name) { return in.tensor(name).type() == real; };
      if (std::none_of(names.begin(), names.end(), [&](auto& name) { return is_real(problem, name); })) continue;
      rivals.push_back({bytes_per_element(real) == 1 ? "fp8-flavour" : "element-type",
                        fmt::format("{} data taken as {}", name_of(real), name_of(taken)),
                        [=](Problem& other) {
                          for (const std::string& name : names) {
                            if (!is_real(other, name)) continue;
                            const Tensor& tensor = other.tensor(name);
                            other.set(name, Tensor::view(taken, tensor.shape(), tensor.data(), tensor.strides()));
                          }
                        }});
    }
  }
}

Tensor mapped(const Tensor& tensor, Type type, const std::function<double(double, std::int64_t)>& function) {
  Tensor result(type, tensor.shape());
  for (std::int64_t i = 0; i < tensor.size(); ++i) result.set(i, function(tensor.at(i), i));
  return result;
}

}  // namespace ulpwise
