// CUDA's headers would define these.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

extern "C" __device__ float smoothstep(float x);

extern "C" __device__ float warp_sum(float x) {
  for (int distance = 16; distance > 0; distance /= 2) x += __nvvm_shfl_sync_bfly_f32(~0u, x, distance, 31);
  return x;
}

extern "C" __global__ void smooth(float *values) {
  float &value = values[__nvvm_read_ptx_sreg_tid_x()];
  value = smoothstep(value);
}
