// One line of a stored formula, read word by word against what the earlier lines defined.
#pragma once

#include <map>

#include "oracle/formula/node.hpp"
#include "oracle/stored/stored.hpp"

namespace ulpwise::stored {

struct Scope {
  FormulaOf of_catalogue = nullptr;
  std::map<std::string, Axis, std::less<>> axes;
  std::map<std::string, Value, std::less<>> values;
  // A store may be written until it is first viewed.
  std::map<std::string, std::pair<std::shared_ptr<engine::Store>, bool>, std::less<>> stores;

  // Makes it on first use. Ids go by the order of making.
  const Axis& axis(const std::string& name, std::int64_t extent);
};

// Each of these takes the next words, and throws BadInput if they are missing or of another kind.
class Line {
 public:
  Line(std::vector<std::string> words, Scope& scope) : scope(scope), words_(std::move(words)) {}

  bool is_done() const { return next_ == words_.size(); }
  std::string word();
  // Only if it is the next word.
  bool takes(std::string_view wanted);
  std::string rest();
  std::int64_t integer();
  double number();
  Type type();
  Axis axis();
  Value value();
  // OFFSET, and then AXIS STRIDE to the end of the line.
  engine::Window window();
  std::shared_ptr<engine::Store> store(bool to_write);

  Scope& scope;
  std::vector<engine::NodePtr> operands;  // The values that have been taken.

 private:
  std::vector<std::string> words_;
  std::size_t next_ = 0;
};

// The value that the rest of the line defines.
Value step_of(Line& line, const Problem& problem);
// An output of an operation of the catalogue, as a value of other values.
Value call_of(Line& line);

}  // namespace ulpwise::stored
