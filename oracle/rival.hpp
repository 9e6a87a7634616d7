// A rival explanation: another problem, to which the failing output may be the right answer.
#pragma once

#include <ulpwise/problem.hpp>

#include <functional>
#include <string>
#include <vector>

namespace ulpwise {

// All that an operation may see when it proposes rivals.
struct Symptoms {
  const Problem& problem;   // Resolved, with the outputs that failed.
  std::string_view output;  // Where the worst element lies.
  std::int64_t index = 0;
};

struct Rival {
  enum class Reach {
    wholly,      // The whole output must pass it, since its elements are not the problem's.
    everywhere,  // It must explain every element that is off.
    nearby,      // Only those next to the worst one, as when tiles differ.
    observed,    // The operation has already seen it in the output, and there is nothing to judge.
  };

  std::string cause;
  std::string story;  // Completes "fits ...".
  // Turns the problem into the rival. It may throw BadInput where that makes no sense.
  std::function<void(Problem&)> change = {};
  Reach reach = Reach::everywhere;
};

std::vector<Rival> rivals_of(const Symptoms& symptoms);

// What operations share.

Rival with_key(std::string cause, std::string story, std::string key, std::string value);
// One for each of the named tensors or keys that the problem has.
void add_ignored(std::vector<Rival>& rivals, const Problem& problem,
                 std::initializer_list<std::string_view> names);
// The tensors' bits taken as another type of the same size.
void add_confused_types(std::vector<Rival>& rivals, const Problem& problem,
                        const std::vector<std::string>& names);
// A new tensor of `type`, with function(value, index) of each element.
Tensor mapped(const Tensor& tensor, Type type,
              const std::function<double(double, std::int64_t)>& function);

}  // namespace ulpwise
