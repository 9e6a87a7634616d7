// The commands that read captures: check and reference.
#include "cases/files/array_file.hpp"
#include "cases/keys.hpp"
#include "cli/commands.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "reports/outcomes.hpp"
#include "reports/standing.hpp"
#include "sweeps/captures.hpp"
#include "sweeps/files.hpp"
#include "sweeps/judging_options.hpp"

namespace ulpwise {
namespace {

std::vector<Option> capture_options() {
  std::vector<Option> options{{"op", "The operation, where the metadata does not say", "NAME"},
                              {"dtype", "The element type of files that do not state it", "TYPE"}};
  for (const Vocabulary& vocabulary : vocabularies()) {
    for (const TensorEntry& tensor : vocabulary.tensors) {
      const std::string name(tensor.name);
      options.push_back(
          {name, std::string(tensor.help), "FILE", fmt::format("Tensors of {}", vocabulary.name)});
      options.push_back({name + "_type", "", "TYPE", ""});
      options.push_back({name + "_shape", "", "SHAPE", ""});
    }
  }
  return joined({options, key_options()});
}

constexpr const char* array_help =
    "A tensor's FILE is NumPy's .npy or a raw dump. Give a type that it has lost with --NAME-type, "
    "and a dump's shape with --NAME-shape, as in 2x8x128x64.";

Tensors tensors_named_in(const Arguments& arguments) {
  Tensors tensors;
  for (const Vocabulary& vocabulary : vocabularies()) {
    for (const TensorEntry& entry : vocabulary.tensors) {
      const std::string name(entry.name), type = name + "_type", shape = name + "_shape";
      if (!arguments.has(name) && (arguments.has(type) || arguments.has(shape))) {
        refuse("--{0}-type and --{0}-shape describe the file of --{0}, which is not given",
               normalised(name, '-'));
      }
      if (!arguments.has(name) || tensors.contains(name)) continue;
      ArrayHints hints{.name = name};
      if (arguments.has(type)) hints.type = type_named(arguments.text(type));
      if (arguments.has("dtype") && entry.holds_values())
        hints.fallback_type = type_named(arguments.text("dtype"));
      if (arguments.has(shape)) hints.shape = parse_sizes(arguments.text(shape), shape);
      const std::string file = arguments.text(name);
      tensors.emplace(name, naming_file(file, [&] { return parse_array(map_file(file), hints); }));
    }
  }
  return tensors;
}

// The operation that the names leave no doubt of, or else the first that needs exactly those.
std::string op_with_tensors(const Tensors& tensors) {
  std::vector<std::string> fitting;
  for (const Vocabulary& vocabulary : vocabularies()) {
    std::size_t known = 0, needed = 0, missing = 0;
    for (const TensorEntry& entry : vocabulary.tensors) {
      const bool given = tensors.contains(entry.name);
      known += given ? 1 : 0;
      needed += given && (entry.role == Role::input || entry.role == Role::output) ? 1 : 0;
      missing += !given && entry.role == Role::input ? 1 : 0;
    }
    if (missing > 0 || known < tensors.size()) continue;
    if (needed == tensors.size()) return vocabulary.name;
    fitting.push_back(vocabulary.name);
  }
  return fitting.size() == 1 ? fitting.front() : "";
}

// Flags override the file's keys and tensors. With no file, they are all there is.
Capture capture_in(const std::string& file, const Arguments& arguments, const Tensors& named) {
  Safetensors contents = file.empty() ? Safetensors{.metadata = {{"op", op_with_tensors(named)}}}
                                      : parse_safetensors(map_file(file));
  for (const auto& [name, tensor] : named) contents.tensors.insert_or_assign(name, tensor);
  return capture_from(std::move(contents),
                      arguments.among(joined({key_options(), {{"op"}, {"contract"}, {"arch"}}})));
}

std::string label_of(const std::string& file, const Arguments& arguments, const Tensors& named) {
  if (!file.empty()) return file;
  if (named.empty()) refuse("give a capture file, or tensors by name, as in --q q.npy");
  for (const Vocabulary& vocabulary : vocabularies()) {
    if (vocabulary.name == op_with_tensors(named) && named.contains(first_output(vocabulary)))
      return arguments.text(first_output(vocabulary));
  }
  return arguments.text(named.begin()->first);
}

std::string expect_in(const Arguments& arguments) {
  std::string expect = normalised(arguments.text("expect"));
  if (arguments.has("expect") && expect != "inconclusive" && expect != "anything")
    refuse_unknown("expect", arguments.text("expect"), {"inconclusive", "anything"});
  return expect;
}

int check_files(const Arguments& arguments) {
  CheckOptions options = check_options_in(arguments.options);
  options.seed = parse_integer(arguments.text("seed", "0"), "seed");
  const std::string gate = gate_in(arguments.options);
  const Contract declared = contract_in(arguments.options);
  const std::string expect = expect_in(arguments);
  const Tensors named = tensors_named_in(arguments);
  Keys given = arguments.options;
  given.erase("json");

  std::vector<Record> records;
  bool any_bad = false;
  for (const std::string& file :
       arguments.operands.empty() ? std::vector<std::string>{""} : arguments.operands) {
    const std::string label = label_of(file, arguments, named);
    Record record;
    try {
      record = naming_file(label, [&] {
        Capture capture = capture_in(file, arguments, named);
        capture.contract = capture.contract.with(declared);
        return judge_capture(capture, label, options, gate);
      });
    } catch (const BadInput& error) {
      print(stderr, fmt::format("ulpwise: {}\n", error.what()));
      any_bad = true;
      // Results that are piped to a file must not look whole without it.
      if (arguments.flag("json") && arguments.operands.size() > 1) {
        record = {.kernel = label, .omissions = {error.what()}};
        record.findings.conclusion.add(Outcome::inconclusive, "it was refused");
        print(stdout, json_line(record) + "\n");
      }
      continue;
    }
    std::vector<std::string> words{"ulpwise", "check"};
    if (!file.empty()) words.push_back(file.starts_with('-') ? "./" + file : file);
    for (const std::string& word : flags_for(given)) words.push_back(word);
    record.replay = shell_command(words);
    record.strict = arguments.flag("strict");
    record.expect = expect;
    // Its file stands for the kernel, which would else have to be judged on this one case.
    if (!expect.empty() && record.name.empty()) record.named = "nothing";
    records.push_back(record);
    print(stdout, arguments.flag("json") ? json_line(record) + "\n" : describe(record));
  }
  const Standing standing = standing_of(records);
  if (arguments.operands.size() > 1 && !arguments.flag("json"))
    print(stdout, OutcomeCounts(records).summary() + "\n" + (any_bad ? "" : standing.text()));
  return any_bad ? exit_bad_input : standing.exit_status();
}

int write_reference(const Arguments& arguments) {
  if (arguments.operands.size() > 1) refuse("reference takes one capture");
  if (!arguments.has("out")) refuse("reference needs --out FILE");
  const Precision precision = precision_in(arguments.options, "precision");
  const Tensors named = tensors_named_in(arguments);
  const std::string file = arguments.operands.empty() ? "" : arguments.operands[0],
                    out = arguments.text("out");
  Paths inputs{file};
  for (const auto& [name, tensor] : named) inputs.emplace_back(arguments.text(name));
  require_no_input(out, inputs);
  const Problem golden = naming_file(label_of(file, arguments, named), [&] {
    return reference(capture_in(file, arguments, named).problem, precision);
  });
  naming_file(out, [&] { write_capture(out, {golden, {}, "reference"}); });
  return 0;
}

}  // namespace

Command check_command() {
  return {
      "check",
      "Judge captures of a kernel's inputs and outputs",
      "FILE",
      "Captures, in safetensors",
      joined({result_options(),
              judging_options(),
              {{"seed", "Seed for the rows that --sample picks", "NUMBER", "Judging"},
               {"expect", "Give 'inconclusive' to allow inconclusive captures", "NAME", "Judging"}},
              capture_options()}),
      array_help,
      check_files};
}

Command reference_command() {
  return {
      "reference",
      "Write a capture's outputs, correctly rounded, as golden data",
      "FILE",
      "A capture; its outputs give only their types",
      joined({{{"out", "The capture to write", "FILE"},
               {"precision",
                "fp64 and mpfr give the same bits; fp32 is what a usual reference gives", "NAME"}},
              capture_options()}),
      array_help,
      write_reference};
}

}  // namespace ulpwise
