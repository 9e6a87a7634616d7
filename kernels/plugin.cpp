#include "kernels/plugin.hpp"

#include <dlfcn.h>
#include <link.h>
#include <ulpwise/plugin.h>

#include <array>
#include <set>

#include "device/hip_on_host/include/hip/device.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// In the order of Type. The codes past 4 are DLPack 1.1's, which older headers lack.
DLDataType dlpack_type(Type type) {
  constexpr std::array<std::uint8_t, 20> codes{
      kDLFloat, kDLFloat, kDLFloat, kDLFloat, kDLBfloat, 10,     12,      11,     13,     15,
      16,       17,       14,       6,        kDLInt,    kDLInt, kDLUInt, kDLInt, kDLInt, kDLUInt};
  std::size_t bits = 8 * bytes_per_element(type);
  if (type == Type::int4 || type == Type::uint4) bits = 4;
  if (is_floating(type) && format_of(type).bits() < 8) bits = format_of(type).bits();
  return {codes.at(static_cast<std::size_t>(type)), static_cast<std::uint8_t>(bits), 1};
}

struct LoadedPlugin : UlpwisePlugin {
  decltype(&ulpwise_variants) variants;
  decltype(&ulpwise_operation) operation;
  bool takes_stream;  // Plain code on the CPU has none.
};

// The library stays loaded, so that whatever it caches lasts across cases as it would in use.
LoadedPlugin load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) refuse("cannot load the plug-in: {}", printable(dlerror()));
  const auto entry = reinterpret_cast<decltype(&ulpwise_plugin)>(dlsym(library, "ulpwise_plugin"));
  if (entry == nullptr)
    refuse("{} has no symbol 'ulpwise_plugin'; define it after including <ulpwise/plugin.h>",
           printable(path));
  const UlpwisePlugin* plugin = entry();
  if (plugin == nullptr) refuse("{}: ulpwise_plugin() returned null", printable(path));
  if (plugin->version != ULPWISE_PLUGIN_VERSION) {
    refuse(
        "{} is a plug-in of version {}, and this ulpwise takes version {}; rebuild it with this "
        "release's <ulpwise/plugin.h>",
        printable(path), plugin->version, ULPWISE_PLUGIN_VERSION);
  }
  if (plugin->name == nullptr || plugin->op == nullptr || plugin->target == nullptr ||
      plugin->launch == nullptr) {
    refuse("{}: a plug-in needs a name, an op, a target and a launch function", printable(path));
  }
  // With "auto" it would get the memory of whichever device is there.
  if (const std::string target = normalised(plugin->target);
      target != "hip" && target != "cuda" && target != "host") {
    refuse("{}: a plug-in's target is hip, cuda or host, not {}", printable(path),
           in_quotes(plugin->target));
  }
  LoadedPlugin loaded{
      *plugin, reinterpret_cast<decltype(&ulpwise_variants)>(dlsym(library, "ulpwise_variants")),
      reinterpret_cast<decltype(&ulpwise_operation)>(dlsym(library, "ulpwise_operation")),
      normalised(plugin->target) != "host"};
  // HIP source that was built for `host` still names a GPU's target.
  if (const auto* version = static_cast<const int*>(dlsym(library, "ulpwise_hip_on_host"))) {
    if (*version != hip_on_host::interface_version)
      refuse("{} was built for host by another release of ulpwise; rebuild it", printable(path));
    loaded.target = "host";
    loaded.takes_stream = true;
  }
  return loaded;
}

std::set<std::string> loaded_libraries() {
  std::set<std::string> names;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
        static_cast<std::set<std::string>*>(found)->insert(library->dlpi_name);
        return 0;
      },
      &names);
  return names;
}

class PlainCall {
 public:
  PlainCall(const Call& call, DLDevice device) {
    for (const auto& [name, tensor] : call.problem.tensors()) {
      tensor_names_.push_back(name.c_str());
      tensors_.push_back({tensor.data(), device, tensor.rank(), dlpack_type(tensor.type()),
                          const_cast<std::int64_t*>(tensor.shape().data()),
                          const_cast<std::int64_t*>(tensor.strides().data()), 0});
    }
    for (const Keys* keys : {&call.problem.keys(), &call.settings}) {
      for (const auto& [key, value] : *keys) {
        // These two are the runner's, and a plug-in declines keys that it does not know.
        if (key == "formula" || key == "variant") continue;
        key_names_.push_back(key.c_str());
        key_values_.push_back(value.c_str());
      }
    }
    plain_ = {tensors_.size(),
              tensor_names_.data(),
              tensors_.data(),
              key_names_.size(),
              key_names_.data(),
              key_values_.data(),
              call.ignore_limits ? 1 : 0,
              ULPWISE_SUBBYTE_PADDED};
  }

  operator const UlpwiseCall*() const { return &plain_; }

 private:
  std::vector<const char*> tensor_names_, key_names_, key_values_;
  std::vector<DLTensor> tensors_;
  UlpwiseCall plain_{};
};

class PluginKernel final : public Kernel {
 public:
  PluginKernel(const LoadedPlugin& plugin, int device)
      : plugin_(plugin), state_(plugin.create != nullptr ? plugin.create() : nullptr) {
    const std::string target = normalised(plugin.target);
    device_ = {target == "hip"    ? kDLROCM
               : target == "cuda" ? kDLCUDA
                                  : kDLCPU,
               target == "host" ? 0 : device};
  }
  PluginKernel(const PluginKernel&) = delete;
  ~PluginKernel() override {
    if (plugin_.destroy != nullptr) plugin_.destroy(state_);
  }

  std::optional<std::string> declines(const Call& call) const override {
    const char* reason =
        plugin_.declines != nullptr ? plugin_.declines(state_, plain(call)) : nullptr;
    return reason == nullptr ? std::nullopt : std::optional<std::string>(reason);
  }

  Promises promises(const Call& call) const override {
    int deterministic = 1;
    const char* clauses = plugin_.contract != nullptr
                              ? plugin_.contract(state_, plain(call), &deterministic)
                              : nullptr;
    return {Contract(clauses != nullptr ? clauses : ""), deterministic != 0};
  }

  Workspace workspace(const Call& call) const override {
    Workspace wanted;
    if (plugin_.workspace != nullptr)
      wanted.bytes = plugin_.workspace(state_, plain(call), &wanted.zeroed_bytes);
    return wanted;
  }

  std::vector<std::string> variants(const Call& call) const override {
    const char* listed =
        plugin_.variants != nullptr ? plugin_.variants(state_, plain(call)) : nullptr;
    return split(listed != nullptr ? listed : "", " \t\n");
  }

  void launch(const Call& call, void* workspace, void* stream) override {
    const char* error =
        plugin_.launch(state_, plain(call), workspace, plugin_.takes_stream ? stream : nullptr);
    if (error != nullptr) throw std::runtime_error(std::string("the launch failed: ") + error);
  }

 private:
  PlainCall plain(const Call& call) const { return {call, device_}; }

  LoadedPlugin plugin_;
  void* state_;
  DLDevice device_{};
};

}  // namespace

PluginFacts plugin_facts(const std::string& path, const std::string& question) {
  const std::set<std::string> before = loaded_libraries();
  const LoadedPlugin plugin = load(path);
  PluginFacts facts{plugin.name, plugin.op, normalised(plugin.target)};
  const char* answer = plugin.operation != nullptr ? plugin.operation(question.c_str()) : nullptr;
  if (answer != nullptr) facts.answer = answer;
  for (const std::string& library : loaded_libraries()) {
    if (!before.contains(library)) facts.files.push_back(library);
  }
  return facts;
}

std::unique_ptr<Kernel> make_plugin_kernel(const std::string& path, int device) {
  return std::make_unique<PluginKernel>(load(path), device);
}

}  // namespace ulpwise
