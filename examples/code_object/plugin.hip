// A plug-in that launches a ready code object, softmax_tile.co in its own folder, through the
// module API.
#include <dlfcn.h>

#include <string>

#include "../gpu_runtime.h"

namespace {

std::string code_object_path() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&code_object_path), &library);
  const std::string own = library.dli_fname;
  return own.substr(0, own.rfind('/') + 1) + "softmax_tile.co";
}

#ifdef __HIP__
hipError_t launch_tile(unsigned workgroups, void** arguments, hipStream_t stream) {
  static hipModule_t module = nullptr;
  hipFunction_t function = nullptr;
  hipError_t status =
      module != nullptr ? hipSuccess : hipModuleLoad(&module, code_object_path().c_str());
  if (status == hipSuccess) status = hipModuleGetFunction(&function, module, "softmax_tile");
  if (status != hipSuccess) return status;
  return hipModuleLaunchKernel(function, workgroups, 1, 1, 256, 1, 1, 0, stream, arguments,
                               nullptr);
}
#else
cudaError_t launch_tile(unsigned workgroups, void** arguments, cudaStream_t stream) {
  static cudaLibrary_t module = nullptr;
  cudaKernel_t function = nullptr;
  cudaError_t status = module != nullptr
                           ? cudaSuccess
                           : cudaLibraryLoadFromFile(&module, code_object_path().c_str(), nullptr,
                                                     nullptr, 0, nullptr, nullptr, 0);
  if (status == cudaSuccess) status = cudaLibraryGetKernel(&function, module, "softmax_tile");
  if (status != cudaSuccess) return status;
  return cudaLaunchKernel(static_cast<const void*>(function), workgroups, 256, arguments, 0,
                          stream);
}
#endif

const char* launch(void* /*state*/, const UlpwiseCall* call, void* /*workspace*/, void* stream) {
  const DLTensor* x = ulpwise_tensor(call, "x");
  void *input = x->data, *output = ulpwise_tensor(call, "y")->data;
  auto m = static_cast<unsigned>(x->shape[0]), n = static_cast<unsigned>(x->shape[1]);
  void* arguments[] = {&input, &output, &m, &n};
  return error_text(launch_tile(m, arguments, static_cast<hipStream_t>(stream)));
}

const char* declines(void* /*state*/, const UlpwiseCall* call) {
  if (const char* reason = unless_plain_softmax(call)) return reason;
  return ulpwise_tensor(call, "x")->shape[1] > 256 ? "rows go up to 256 entries" : nullptr;
}

}  // namespace

const UlpwisePlugin* ulpwise_plugin() {
  static const UlpwisePlugin plugin{
      ULPWISE_PLUGIN_VERSION, "code-object-softmax", "softmax", GPU_TARGET, launch, declines};
  return &plugin;
}
