#include "oracle/rival.hpp"

#include <array>

#include "oracle/numbers/load.hpp"
#include "oracle/numbers/store.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"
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
  constexpr std::int64_t run = 1 << 14;
  const Tensor source = row_major(tensor);
  Tensor result(type, tensor.shape());
  parallel_for(ceil_div(tensor.size(), run), [&](std::int64_t index) {
    const Range part = Range::piece(index, run, tensor.size());
    std::vector<double> values(part.count);
    load(source, part.first, 1, values);
    for (std::int64_t j = 0; j < part.count; ++j) values[j] = function(values[j], part.first + j);
    for (const std::int64_t j :
         store_certain(result, part.first, 1, values, std::vector<double>(part.count)))
      result.set(part.first + j, values[j]);
  });
  return result;
}

}  // namespace ulpwise
