// A stand-in for libhipblaslt, after AMD's API reference. It works on the host's memory, in fp32.
// Solution 11 sums K in order, 12 in two halves through its workspace, and 13 drops what is left of
// K after the last whole 32.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>

namespace {

constexpr int invalid_value = 3, not_supported = 7;

// A layout's or an operation's attributes, by their numbers.
struct Description {
  std::map<int, std::int64_t> attributes;
  std::int64_t type = 0, rows = 0, columns = 0, leading = 0;

  std::int64_t operator[](int number) const {
    return attributes.contains(number) ? attributes.at(number) : 0;
  }
  const float* floats(int number) const { return std::bit_cast<const float*>((*this)[number]); }
  std::int64_t offset(std::int64_t batch, std::int64_t row, std::int64_t column,
                      bool transposed = false) const {
    return batch * (*this)[1] + (transposed ? column + row * leading : row + column * leading);
  }
};

struct Result {
  std::array<std::int32_t, 4> data;
  std::size_t most_workspace, workspace;
  std::array<std::int32_t, 6> rest;
};

int make(Description** made, Description description = {}) {
  *made = new Description(std::move(description));
  return 0;
}

int set(Description* description, int number, const void* value, std::size_t bytes,
        std::size_t wanted) {
  if (bytes != wanted) return invalid_value;
  std::memcpy(&description->attributes[number], value, bytes);
  return 0;
}

int destroy(Description* description) {
  delete description;
  return 0;
}

}  // namespace

extern "C" {

int hipblasLtCreate(void** handle) {
  static int only;
  *handle = &only;
  return 0;
}
int hipblasLtMatrixLayoutCreate(Description** made, int type, std::int64_t rows,
                                std::int64_t columns, std::int64_t leading) {
  return leading < rows ? invalid_value : make(made, {{}, type, rows, columns, leading});
}
int hipblasLtMatmulDescCreate(Description** made, int compute, int scale) {
  return compute == 2 && scale == 0 ? make(made) : not_supported;
}
int hipblasLtMatmulPreferenceCreate(Description** made) { return make(made); }
int hipblasLtMatrixLayoutDestroy(Description* layout) { return destroy(layout); }
int hipblasLtMatmulDescDestroy(Description* operation) { return destroy(operation); }
int hipblasLtMatmulPreferenceDestroy(Description* preference) { return destroy(preference); }

int hipblasLtMatrixLayoutSetAttribute(Description* layout, int number, const void* value,
                                      std::size_t bytes) {
  return set(layout, number, value, bytes, number == 0 ? 4 : 8);
}
int hipblasLtMatmulDescSetAttribute(Description* operation, int number, const void* value,
                                    std::size_t bytes) {
  if (number > 6 && number != 23 && number != 31 && number != 32) return not_supported;
  return set(operation, number, value, bytes, number == 3 || number == 5 || number == 6 ? 8 : 4);
}
int hipblasLtMatmulPreferenceSetAttribute(Description* preference, int number, const void* value,
                                          std::size_t bytes) {
  return set(preference, number, value, bytes, 8);
}

int hipblasLtMatmulAlgoGetHeuristic(void* /*handle*/, Description* operation, Description* a,
                                    Description* b, Description* c, Description* d,
                                    Description* /*preference*/, int most, Result* found,
                                    int* count) {
  const bool is_known =
      (a->type | b->type | c->type | d->type | (*operation)[4]) == 0 && (*operation)[2] < 8;
  *count = is_known ? std::min(most, 3) : 0;
  for (int i = 0; i < *count; ++i)
    found[i] = {.data = {11 + i}, .workspace = i == 1 ? sizeof(float) : 0};
  return 0;
}

int hipblasLtMatmul(void* /*handle*/, const Description* operation, const float* alpha,
                    const float* a, const Description* of_a, const float* b,
                    const Description* of_b, const float* beta, const float* c,
                    const Description* of_c, float* d, const Description* of_d, const int* solution,
                    float* workspace, std::size_t bytes, void* /*stream*/) {
  const Description& how = *operation;
  const bool a_transposed = how[0] == 112, b_transposed = how[1] == 112;
  const std::int64_t k = a_transposed ? of_a->rows : of_a->columns;
  if (k != (b_transposed ? of_b->columns : of_b->rows) ||
      (*solution == 12 && bytes < sizeof(float)))
    return invalid_value;
  for (std::int64_t batch = 0; batch < (*of_d)[0]; ++batch) {
    for (std::int64_t place = 0; place < of_d->rows * of_d->columns; ++place) {
      const std::int64_t i = place % of_d->rows, j = place / of_d->rows;
      const auto sum = [&](std::int64_t first, std::int64_t past) {
        float total = 0;
        for (std::int64_t l = first; l < past; ++l)
          total += a[of_a->offset(batch, i, l, a_transposed)] *
                   b[of_b->offset(batch, l, j, b_transposed)];
        return total;
      };
      float t = sum(0, *solution == 11 ? k : *solution == 12 ? k / 2 : k - k % 32);
      if (*solution == 12) t += (*workspace = sum(k / 2, k));
      if (how[5] != 0) t *= how.floats(5)[how[31] == 3 ? i : 0];
      if (how[6] != 0) t *= how.floats(6)[how[32] == 3 ? j : 0];
      t *= *alpha;
      if (*beta != 0) t += *beta * c[of_c->offset(batch, i, j)];
      if ((how[2] & 4) != 0) t += how.floats(3)[batch * how[23] + i];
      d[of_d->offset(batch, i, j)] = (how[2] & 2) != 0 ? std::max(0.0F, t) : t;
    }
  }
  return 0;
}
}
