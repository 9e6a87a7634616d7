#include "oracle/diagnosis/reading.hpp"

#include <mutex>
#include <numeric>

namespace ulpwise::engine {
namespace {

constexpr double most_work_to_store = 1e7;

Tensor computed_whole(const Program& program, int step, const std::vector<Axis>& axes) {
  const Box& box = program.whole();
  const Plan plan = plan_of_piece(program, step, program[step].axes, box);
  const Piece piece(program, plan, box,
                    evaluator_for(program, Wanted::fp32_values, plan, {&box, 1}));
  Order order;
  Shape shape;
  for (const Axis& axis : axes) {
    order.push_back(Access::id(axis));
    shape.push_back(axis.extent());
  }
  Tensor tensor(Type::fp64, shape);
  std::copy_n(box.dense(piece.value(step), order).data, tensor.size(),
              reinterpret_cast<double*>(tensor.data()));
  return tensor;
}

}  // namespace

Stored stored_input(const Program& program, int step) {
  const Step& input =
      program[step].node->tensor ? program[step] : program[program[step].operands[0]];
  return {step, &input, input.node->along,
          [&input]() -> const Tensor& { return *input.node->tensor; }};
}

std::optional<Stored> stored_step(const Specimen& specimen, int step) {
  const Program& program = specimen.program();
  if (work_of(program, program.cone(step), program.whole()) > most_work_to_store)
    return std::nullopt;
  std::vector<Axis> axes = program[step].node->axes;
  if (const Result& result = *specimen.first().result; step == result.step)
    std::ranges::stable_sort(axes, std::greater(),
                             [&](const Axis& axis) { return result.strides[Access::id(axis)]; });
  const auto made = std::make_shared<std::pair<std::once_flag, std::optional<Tensor>>>();
  const auto tensor = [made, &program, step, axes]() -> const Tensor& {
    std::call_once(made->first, [&] { made->second = computed_whole(program, step, axes); });
    return made->second.value();
  };
  return Stored{step, &program[step], axes, tensor};
}

Array positions_along(const Box& box, int axis) {
  Array result = box.make(only(axis));
  std::iota(result.data, result.data + box.count[axis], static_cast<double>(box.first[axis]));
  return result;
}

Read read_at(const Site& site, const Stored& stored) {
  const Step& step = site.values.program[stored.step];
  Read read{{}, stored.tensor().shape(), stored.tensor().strides()};
  for (const Axis& axis : stored.axes) {
    const auto gathered = std::ranges::find(step.along, Access::id(axis));
    read.indices.push_back(&step == stored.named || gathered == step.along.end()
                               ? positions_along(site.box(), Access::id(axis))
                               : site.operand(gathered - step.along.begin() + 1));
  }
  return read;
}

Array loaded(const Box& box, const Stored& stored, const Read& read) {
  const Tensor& tensor = stored.tensor();
  Array offsets = scalar(0);
  double lowest = 0, highest = 0;
  for (std::size_t i = 0; i < read.indices.size(); ++i) {
    const auto reach = static_cast<double>((tensor.shape()[i] - 1) * tensor.strides()[i]);
    (reach < 0 ? lowest : highest) += reach;
    offsets =
        box.plus(offsets, box.times(read.indices[i], scalar(static_cast<double>(read.strides[i]))));
  }
  return loaded_at(box, tensor, box.map(offsets, [&](double at) {
    return std::clamp(at < read.wraps_at ? at : std::fmod(at, read.wraps_at), lowest, highest);
  }));
}

Change misread(const Stored& stored, const std::function<void(Read&, const Site&)>& how) {
  return {stored.step, [stored, how](const Site& site) {
            Read read = read_at(site, stored);
            how(read, site);
            return loaded(site.box(), stored, read);
          }};
}

}  // namespace ulpwise::engine
