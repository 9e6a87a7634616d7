// For the comparison with ml_dtypes: prints each code's value, and then the code of each number on
// standard input.
#include <cstdio>

#include "oracle/numbers/format.hpp"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const ulpwise::Type type = ulpwise::type_named(argv[1]);
  for (unsigned code = 0; code < 1U << ulpwise::format_of(type).bits(); ++code)
    std::printf("%a\n", ulpwise::decode(type, code));
  for (double value = 0; std::scanf("%la", &value) == 1;)
    std::printf("%u\n", static_cast<unsigned>(ulpwise::encode(type, value)));
}
