#include "kernels/faults/fault.hpp"

#include <algorithm>

#include "kernels/folders.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

void FaultyLaunch::round_to_16_bits(Hook site) {
  for (const TensorEntry& entry : vocabulary_of(problem.op()).tensors) {
    if (entry.role == Role::input)
      return round(site, type_of(entry.name) == Type::fp16 ? Type::fp16 : Type::bf16);
  }
}

void FaultyLaunch::swap(const std::string& tensor, const std::string& other) {
  if (!problem.has(tensor) || !problem.has(other)) return;
  const Tensor first = problem.tensor(tensor), second = problem.tensor(other);
  problem.set(tensor, second).set(other, first);
}

void FaultyLaunch::reinterpret(const std::string& tensor, Type type) {
  const Tensor& real = problem.tensor(tensor);
  problem.set(tensor, Tensor::view(type, real.shape(), real.data(), real.strides()));
}

void FaultyLaunch::confuse_fp8_flavour(const std::string& tensor) {
  for (const auto& [ocp, fnuz] :
       {std::pair{Type::e4m3, Type::e4m3fnuz}, std::pair{Type::e5m2, Type::e5m2fnuz}}) {
    if (type_of(tensor) == ocp) return reinterpret(tensor, fnuz);
    if (type_of(tensor) == fnuz) return reinterpret(tensor, ocp);
  }
}

void FaultyLaunch::assume_packed(const std::string& tensor) {
  const Tensor& real = problem.tensor(tensor);
  // With a stride that is zero or negative, the packed tensor would not fit in the real one.
  if (std::any_of(real.strides().begin(), real.strides().end(), [](auto s) { return s <= 0; })) {
    return;
  }
  problem.set(tensor, Tensor::view(real.type(), real.shape(), real.data()));
}

std::vector<Fault> joined(std::initializer_list<std::vector<Fault>> groups) {
  std::vector<Fault> faults;
  for (const auto& group : groups) faults.insert(faults.end(), group.begin(), group.end());
  return faults;
}

const std::vector<Fault>& all_faults() {
  static const std::vector<Fault> all = [] {
    std::vector<Fault> faults;
    for (const auto listing : folder_listings()) faults = joined({faults, listing().faults});
    return faults;
  }();
  return all;
}

}  // namespace ulpwise
