#pragma once

namespace ulpwise::device {

// What the code that plans a launch knows of the open device.
struct Machine {
  int wave_size = 0;
  // The size of a persistent grid, unless a case forces another.
  int compute_units = 0;
  // A word of device memory that a wait sets when it gives up. Null on `host`, which sees a hang
  // for itself.
  unsigned* stalled = nullptr;
};

}  // namespace ulpwise::device
