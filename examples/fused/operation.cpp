// Apart from the kernel, so that the C++ compiler builds it whatever builds that.
#include "operation.hpp"

ULPWISE_PLUGIN_OPERATION(rms_norm_fp8)
