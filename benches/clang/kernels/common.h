// What lets one source serve CUDA and HIP.
#pragma once
#ifdef __HIP__
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#define SHUFFLE_DOWN(value, lanes) __shfl_down(value, lanes)
#define SHUFFLE_UP(value, lanes) __shfl_up(value, lanes)
#define SHUFFLE_XOR(value, mask) __shfl_xor(value, mask)
#define BALLOT(condition) __ballot(condition)
#define LANES 64
// Debian's HIP headers call this, which later device libraries do not have.
extern "C" __device__ inline __attribute__((always_inline)) void __atomic_work_item_fence(unsigned, __memory_order order, __memory_scope scope) {
  if (scope != __memory_scope_work_group) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
  else if (order == __memory_order_release) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  else if (order == __memory_order_acquire) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  else __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}
#else
#include <cuda_fp16.h>
#define SHUFFLE_DOWN(value, lanes) __shfl_down_sync(~0u, value, lanes)
#define SHUFFLE_UP(value, lanes) __shfl_up_sync(~0u, value, lanes)
#define SHUFFLE_XOR(value, mask) __shfl_xor_sync(~0u, value, mask)
#define BALLOT(condition) __ballot_sync(~0u, condition)
#define LANES 32
#endif

#define BLOCK 64
#define PARAMETERS const float *__restrict__ x, float *__restrict__ y, int *keys, int n
#define GRID_STRIDE(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

#ifdef TIMED
// The GPU runner passes one buffer, with 1 KiB for each thread.
#define KERNEL(name)                                                                   \
  static __device__ __forceinline__ void name##_body(PARAMETERS);                      \
  extern "C" __global__ void name(float *buffer) {                                     \
    int n = gridDim.x * blockDim.x;                                                    \
    name##_body(buffer + 16 * n, buffer + 96 * n, (int *)buffer + 176 * n, n);         \
  }                                                                                    \
  static __device__ __forceinline__ void name##_body(PARAMETERS)
#else
#define KERNEL(name) extern "C" __global__ void name(PARAMETERS)
#endif
