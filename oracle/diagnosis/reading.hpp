// A value as it lies in memory, so that an edit can read it at other places.
#pragma once

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {

// An input, or a step that is computed whole when it is first read.
struct Stored {
  int step = 0;                 // That reads or computes it.
  const Step* named = nullptr;  // The input, or the step.
  std::vector<Axis> axes;       // Outermost first.
  std::function<const Tensor&()> tensor;
};

Stored stored_input(const Program& program, int step);
// Nothing if that would be too much work.
std::optional<Stored> stored_step(const Specimen& specimen, int step);

// The index along each axis, and how it becomes an offset. An edit changes either.
struct Read {
  std::vector<Array> indices;
  Shape extents, strides;
  double wraps_at = infinity;
};

Read read_at(const Site& site, const Stored& stored);
// Past the tensor's memory a kernel reads something unknown. The nearest element stands for it.
Array loaded(const Box& box, const Stored& stored, const Read& read);
Change misread(const Stored& stored, const std::function<void(Read&, const Site&)>& how);
Array positions_along(const Box& box, int axis);

}  // namespace ulpwise::engine
