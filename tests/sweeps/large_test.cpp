// Tensors that are placed in several pieces, or generated on the target.
#include <gmock/gmock.h>

#include <cstring>

#include "cases/inputs/generate.hpp"
#include "sweeps/bench/guarded_tensor.hpp"
#include "tests/support/case_of.hpp"

namespace ulpwise {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

TEST(Pieces, HoldEachElementOnceAndGapsWhileTheyAreCheap) {
  struct Layout {
    Shape shape, strides;
    std::int64_t covered;  // Elements, gaps included.
  };
  constexpr std::int64_t far = std::int64_t{1} << 33;
  for (const auto& [shape, strides, covered] :
       {Layout{{70000, 70001}, {70001, 1}, std::int64_t{70000} * 70001},
        {{3, 2000, 999}, {2000 * 1024 + 5, 1024, 1}, 3 * 2000 * 1024 + 10 - 25},
        {{5000, 3}, {1, 5'000'000}, 10'005'000},
        {{3, 4'000'000}, {0, 1}, 4'000'000},
        {{2, 2, 64}, {2 * far, far, 1}, 256},
        {{3, 10, 7}, {far, 16, 1}, 3 * 151},
        {{}, {}, 1}}) {
    std::int64_t elements = 0, bytes = 0, end = 0;
    const Tensor tensor = Tensor::view(Type::fp16, shape, nullptr, strides);
    for_each_piece(tensor, [&, &strides = strides](const Piece& piece) {
      const Tensor box = tensor.restrided(piece.shape, strides);
      std::int64_t start = 0;
      for (int axis = 0; axis < box.rank(); ++axis) start += 2 * piece.origin[axis] * strides[axis];
      EXPECT_TRUE(piece.offset == start && start >= end);
      EXPECT_TRUE(span_bytes(box) <= piece.bytes && span_bytes(box) <= 2 << 20);
      elements += box.size();
      bytes += piece.bytes;
      end = piece.offset + piece.bytes;
    });
    EXPECT_EQ(elements, tensor.size());
    EXPECT_EQ(bytes, 2 * covered);
    EXPECT_EQ(end, span_bytes(tensor));
  }
}

class Placed : public testing::Test {
 protected:
  GuardedTensor place(std::string_view keys, LaunchGenerator* launch) {
    inputs_ = generate(case_of(keys));
    const Placement& placement = inputs_->placements.at("x");
    GuardedTensor tensor(*target_, "x", values(), placement, Guarding::nan_at_end, false);
    tensor.put(values(), placement.generator, launch);
    return tensor;
  }
  const Tensor& values() const { return inputs_.value().problem.tensor("x"); }

  static std::vector<Cause> trespasses_on(GuardedTensor& tensor) {
    std::vector<Cause> found;
    tensor.inspect(found);
    return found;
  }

 private:
  std::unique_ptr<Target> target_ = open_target({});
  std::optional<Inputs> inputs_;
};

TEST_F(Placed, HasTheHostsValuesAndShowsAChangeInALatePiece) {
  for (const std::string layout : {"packed", "transposed", "padded"}) {
    GuardedTensor x =
        place("op=softmax dtype=fp32 rows=1100 cols=1001 strides=" + layout, launch_generator);
    EXPECT_EQ(std::memcmp(x.elements().data(), values().data(), 4 * values().size()), 0) << layout;
    EXPECT_THAT(trespasses_on(x), testing::IsEmpty());
    x.on_target().set(1090 * 1001 + 997, 77);
    EXPECT_THAT(trespasses_on(x), ElementsAre(Field(&Cause::evidence, HasSubstr("[1090, 997]"))));
  }
}

TEST_F(Placed, ShowsAWriteToTheGapBetweenTwoPieces) {
  // Rows are 4096 bytes apart, so a piece has 512 of them.
  GuardedTensor x = place("op=softmax dtype=fp32 rows=1100 cols=1010 strides=padded", nullptr);
  x.on_target().data()[512 * 4096 - 1] = {};
  EXPECT_THAT(trespasses_on(x), ElementsAre(Field(&Cause::evidence, HasSubstr("byte 2097151"))));
}

TEST_F(Placed, BlamesADeviceThatGeneratesOtherBits) {
  const auto faulty = [](const Generator& generator, std::byte* data, unsigned*, void*) {
    generator.fill(data);
    data[4 * (generator.size() - 1)] ^= std::byte{1};
  };
  EXPECT_THAT([&] { place("op=softmax dtype=fp32 rows=1024 cols=1024", faulty); },
              testing::ThrowsMessage<Crash>(HasSubstr("the device is at fault")));
}

}  // namespace
}  // namespace ulpwise
