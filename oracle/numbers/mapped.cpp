#include "oracle/numbers/mapped.hpp"

#include "oracle/numbers/format.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/numbers/store.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {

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
      result.set(part.first + j, is_integer(type) ? format_of(type).round(values[j]) : values[j]);
  });
  return result;
}

}  // namespace ulpwise
