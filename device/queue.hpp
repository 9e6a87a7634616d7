// Work and memory on one device, beside whatever else the process does there. Each target defines
// ulpwise::device::Queue, which any thread may use:
//
//   Queue(index)                throws NoDevice
//   name(), free_bytes()
//   allocate(bytes)             in the queue's order; null if there is too little
//   allocate_on_host(bytes)     memory that the device copies to at its full speed
//   upload(to, from, bytes), fill(to, byte, bytes), run(program, workgroups, threads)
//   finish()                    waits for the queue
//   finish_all()                waits for every stream of the process
//   download(to, from, bytes)   at once, whatever is queued
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)
#include "device/gpu/queue.hpp"
#else
#include "device/host/queue.hpp"
#endif
