#pragma once

#include "narrow.hpp"

using hip_bfloat16 = ulpwise::hip_on_host::Narrow<7, struct OlderBfloat16>;
