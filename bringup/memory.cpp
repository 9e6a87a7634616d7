#include <algorithm>
#include <numeric>

#include "bringup/examiner.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t rows = 512;

void expect_words(const Examiner& examiner, const std::string& what, const Words& got,
                  const Words& wanted, std::string advice) {
  const std::size_t first =
      std::mismatch(got.begin(), got.end(), wanted.begin()).first - got.begin();
  const bool same = first == got.size();
  examiner.observe(
      what, "every word right",
      same ? fmt::format("{} words right", got.size())
           : fmt::format("word {} is {:#x}, not {:#x}", first, got[first], wanted[first]),
      same, std::move(advice));
}

void examine_addresses(const Examiner& examiner, const Words& data) {
  expect_words(examiner, "copies", examiner.probe(Probe::copy, data), data,
               "Run the vendor's memory and link tests");
  Words filled(4096, 0xffffffff);
  std::fill_n(filled.begin(), 3, 0);
  expect_words(examiner, "fills", examiner.probe(Probe::workspace, filled), filled,
               "Check the runtime's memset at small sizes and odd offsets");
  const Words far(data.begin(), data.begin() + 512);
  try {
    expect_words(examiner, "offsets past 4 GiB",
                 examiner.probe(Probe::copy, far, 256, (std::int64_t{1} << 30) + 4096), far,
                 "Look for 32-bit address arithmetic in the generated code");
  } catch (const NoRoom& error) {
    examiner.skip("offsets past 4 GiB", "every word right", error.what());
  }
}

}  // namespace

void examine_memory(const Examiner& examiner) {
  Words data(rows * probe_threads), wanted(data.size());
  for (std::size_t i = 0; i < data.size(); ++i)
    data[i] = static_cast<std::uint32_t>(i * 0x9e3779b9);
  examine_addresses(examiner, data);

  const int lanes = examiner.bench.info().wave_size;
  Words numbers(data.size());
  for (std::size_t first = 0; first < data.size(); first += lanes) {
    double sum = 0;
    for (std::size_t i = first; i < first + lanes; ++i)
      sum += number_in(numbers[i] = word_of(data[i] >> 16));
    std::fill_n(&wanted[first], lanes, word_of(sum));
  }
  expect_words(examiner, "shuffles", examiner.probe(Probe::shuffle, numbers, probe_threads), wanted,
               "Check shuffle_xor and the wave size in device/gpu/primitives.hpp");

  for (std::size_t i = 0; i < data.size(); ++i) wanted[i] = data[i ^ (probe_threads - 1)];
  expect_words(examiner, "barriers and shared memory",
               examiner.probe(Probe::reverse, data, probe_threads), wanted,
               "Check that a barrier waits for stores to shared memory");

  Words tickets = examiner.probe(Probe::atomics, data, probe_threads);
  std::sort(tickets.begin(), tickets.end());
  for (std::size_t i = 0; i < data.size(); ++i) wanted[i] = i / 2;
  expect_words(examiner, "atomics, integer and float", tickets, wanted,
               "Check that the allocation supports device-wide atomics");

  for (std::size_t i = 0; i < data.size(); ++i)
    wanted[i] = data[i] + (i < probe_threads ? 0 : wanted[i - probe_threads]);
  expect_words(examiner, "flags between workgroups",
               examiner.probe(Probe::relay, data, probe_threads), wanted,
               "Check that a fence makes stores visible to other compute units, as Stream-K needs");
}

}  // namespace ulpwise
