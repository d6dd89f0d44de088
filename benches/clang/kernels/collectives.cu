// Reductions, scans, histograms and sorts, written out.
#include "common.h"

template <class Op> __device__ float warp_reduce(float value, Op op) {
  for (int lanes = LANES / 2; lanes > 0; lanes /= 2) value = op(value, SHUFFLE_XOR(value, lanes));
  return value;
}

template <class Op> __device__ float block_reduce(float value, float identity, Op op) {
  __shared__ float partial[32];
  value = warp_reduce(value, op);
  __syncthreads();
  if (threadIdx.x % LANES == 0) partial[threadIdx.x / LANES] = value;
  __syncthreads();
  return warp_reduce(threadIdx.x % LANES < blockDim.x / LANES ? partial[threadIdx.x % LANES] : identity, op);
}

struct Sum { __device__ float operator()(float a, float b) const { return a + b; } };
struct Max { __device__ float operator()(float a, float b) const { return fmaxf(a, b); } };

KERNEL(sum_tree) {
  extern __shared__ float tree[];
  tree[threadIdx.x] = THREAD < n ? x[THREAD] : 0;
  __syncthreads();
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) tree[threadIdx.x] += tree[threadIdx.x + half];
    __syncthreads();
  }
  if (threadIdx.x == 0) y[blockIdx.x] = tree[0];
}

KERNEL(sum_atomic) {
  float total = 0;
  GRID_STRIDE(i) total += x[i];
  total = warp_reduce(total, Sum());
  if (threadIdx.x % LANES == 0) atomicAdd(y, total);
}

KERNEL(dot_double) {
  double total = 0;
  GRID_STRIDE(i) total += (double)x[i] * x[n + i];
  for (int lanes = LANES / 2; lanes > 0; lanes /= 2) total += SHUFFLE_DOWN(total, lanes);
  if (threadIdx.x % LANES == 0) atomicAdd((double *)y, total);
}

KERNEL(arg_max) {
  float best = -INFINITY;
  int at = 0;
  GRID_STRIDE(i) if (x[i] > best) best = x[i], at = i;
  for (int lanes = LANES / 2; lanes > 0; lanes /= 2) {
    float other = SHUFFLE_DOWN(best, lanes);
    int there = SHUFFLE_DOWN(at, lanes);
    if (other > best) best = other, at = there;
  }
  if (threadIdx.x % LANES == 0) atomicMax((unsigned long long *)keys, (unsigned long long)__float_as_uint(best) << 32 | at);
}

__device__ unsigned blocks_done;
KERNEL(sum_last_block) {
  __shared__ bool is_last;
  float total = block_reduce(x[THREAD], 0, Sum());
  if (threadIdx.x == 0) {
    y[blockIdx.x] = total;
    __threadfence();
    is_last = atomicAdd(&blocks_done, 1) % gridDim.x == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  total = 0;
  for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x) total += y[block];
  total = block_reduce(total, 0, Sum());
  if (threadIdx.x == 0) y[0] = total;
}

KERNEL(max_by_swapping) {
  float most = block_reduce(x[THREAD], -INFINITY, Max());
  if (threadIdx.x != 0) return;
  int seen = *keys, before;
  do {
    before = seen;
    seen = atomicCAS(keys, before, __float_as_int(fmaxf(most, __int_as_float(before))));
  } while (seen != before);
}

KERNEL(scan_warp) {
  float value = x[THREAD];
  for (int lanes = 1; lanes < LANES; lanes *= 2) {
    float below = SHUFFLE_UP(value, lanes);
    if (threadIdx.x % LANES >= lanes) value += below;
  }
  y[THREAD] = value;
}

KERNEL(scan_hillis_steele) {
  __shared__ float rows[2][BLOCK];
  int to = 0;
  rows[0][threadIdx.x] = x[THREAD];
  for (int step = 1; step < BLOCK; step *= 2) {
    __syncthreads();
    to ^= 1;
    rows[to][threadIdx.x] = rows[to ^ 1][threadIdx.x] + (threadIdx.x >= step ? rows[to ^ 1][threadIdx.x - step] : 0);
  }
  y[THREAD] = rows[to][threadIdx.x];
}

KERNEL(scan_blelloch) {
  __shared__ int tree[2 * BLOCK];
  int t = threadIdx.x, stride = 1;
  tree[2 * t] = keys[2 * THREAD], tree[2 * t + 1] = keys[2 * THREAD + 1];
  for (int active = BLOCK; active > 0; active /= 2, stride *= 2) {
    __syncthreads();
    if (t < active) tree[stride * (2 * t + 2) - 1] += tree[stride * (2 * t + 1) - 1];
  }
  if (t == 0) tree[2 * BLOCK - 1] = 0;
  for (int active = 1; active <= BLOCK; active *= 2) {
    stride /= 2;
    __syncthreads();
    if (t < active) {
      int left = stride * (2 * t + 1) - 1, right = left + stride, carried = tree[left];
      tree[left] = tree[right], tree[right] += carried;
    }
  }
  __syncthreads();
  keys[2 * THREAD] = tree[2 * t], keys[2 * THREAD + 1] = tree[2 * t + 1];
}

KERNEL(compact) {
  bool is_kept = x[THREAD] > 0;
  unsigned long long kept = BALLOT(is_kept);
  int lane = threadIdx.x % LANES, start = lane == 0 ? atomicAdd(keys, __popcll(kept)) : 0;
  for (int lanes = 1; lanes < LANES; lanes *= 2) start |= SHUFFLE_XOR(start, lanes);
  if (is_kept) y[(unsigned)(start + __popcll(kept & ((1ull << lane) - 1))) % n] = x[THREAD];
}

KERNEL(histogram_global) { GRID_STRIDE(i) atomicAdd(&keys[(int)fminf(fmaxf(x[i] * 64, 0), 255)], 1); }

KERNEL(histogram_shared) {
  __shared__ int bins[256];
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) bins[bin] = 0;
  __syncthreads();
  GRID_STRIDE(i) {
    uchar4 pixel = ((const uchar4 *)x)[i];
    atomicAdd(&bins[pixel.x], 1), atomicAdd(&bins[pixel.y], 1), atomicAdd(&bins[pixel.z], 1), atomicAdd(&bins[pixel.w], 1);
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&keys[bin], bins[bin]);
}

KERNEL(hash_insert) {
  int key = __float_as_int(x[THREAD]);
  for (unsigned slot = key * 2654435761u, tries = 0; tries < 16; slot++, tries++) {
    int found = atomicCAS(&keys[slot % n], -1, key);
    if (found == -1 || found == key) return (void)atomicExch(&y[slot % n], 1.0f);
  }
}

KERNEL(sort_bitonic) {
  __shared__ float items[BLOCK];
  items[threadIdx.x] = x[THREAD];
  for (unsigned size = 2; size <= BLOCK; size *= 2)
    for (unsigned step = size / 2; step > 0; step /= 2) {
      __syncthreads();
      unsigned partner = threadIdx.x ^ step;
      float own = items[threadIdx.x], other = items[partner];
      __syncthreads();
      if (partner > threadIdx.x && (own > other) == !(threadIdx.x & size)) items[threadIdx.x] = other, items[partner] = own;
    }
  __syncthreads();
  y[THREAD] = items[threadIdx.x];
}

KERNEL(sort_insertion) {
  float items[12];
  for (int i = 0; i < 12; i++) {
    float item = x[12 * THREAD + i];
    int at = i;
    for (; at > 0 && items[at - 1] > item; at--) items[at] = items[at - 1];
    items[at] = item;
  }
  y[THREAD] = items[(unsigned)keys[THREAD] % 12];
}

KERNEL(merge_path) {
  int low = max(0, (int)THREAD - n / 2), high = min((int)THREAD, n / 2);
  while (low < high) {
    int middle = (low + high) / 2;
    if (x[middle] <= x[n / 2 + THREAD - middle - 1]) low = middle + 1; else high = middle;
  }
  keys[THREAD] = low;
}

KERNEL(softmax) {
  const float *row = x + blockIdx.x * 512;
  float most = -INFINITY, total = 0;
  for (int i = threadIdx.x; i < 512; i += blockDim.x) most = fmaxf(most, row[i]);
  most = block_reduce(most, -INFINITY, Max());
  for (int i = threadIdx.x; i < 512; i += blockDim.x) total += expf(row[i] - most);
  total = block_reduce(total, 0, Sum());
  for (int i = threadIdx.x; i < 512; i += blockDim.x) y[blockIdx.x * 512 + i] = expf(row[i] - most) / total;
}

KERNEL(softmax_online) {
  float most = -INFINITY, total = 0;
  for (int i = 0; i < 8; i++) {
    float value = x[i * n + THREAD], next = fmaxf(most, value);
    total = total * __expf(most - next) + __expf(value - next), most = next;
  }
  y[THREAD] = most + __logf(total);
}

KERNEL(layer_norm) {
  float value = x[THREAD], mean = block_reduce(value, 0, Sum()) / blockDim.x;
  float variance = block_reduce((value - mean) * (value - mean), 0, Sum()) / blockDim.x;
  y[THREAD] = (value - mean) * rsqrtf(variance + 1e-5f);
}
