// The ways in which an index along one axis goes wrong.
#pragma once

#include <string>
#include <vector>

namespace ulpwise::engine {

struct IndexMap {
  using Function = double (*)(double index, double extent, double parameter);

  const char* ending;  // Of the cause's name.
  std::string words;
  Function function;
  std::vector<double> parameters = {0};
  bool is_rare = false;
};

std::vector<IndexMap> index_maps(std::int64_t extent);

}  // namespace ulpwise::engine
