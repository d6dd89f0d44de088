// Stencils, matrices and element-wise math.
#include "common.h"

__constant__ float taps[25];

KERNEL(saxpy) { GRID_STRIDE(i) y[i] += 2.5f * x[i]; }

KERNEL(copy_vectors) { GRID_STRIDE(i) ((float4 *)y)[i] = ((const float4 *)x)[i]; }

struct Record { double weight; float position[3], velocity[3]; int flags, history[39]; };
KERNEL(copy_records) { ((Record *)y)[THREAD] = ((const Record *)x)[(unsigned)keys[THREAD] % n]; }

KERNEL(stencil_1d) {
  __shared__ float tile[BLOCK + 6];
  int i = THREAD;
  tile[threadIdx.x + 3] = x[i];
  if (threadIdx.x < 3) tile[threadIdx.x] = x[i - 3], tile[threadIdx.x + BLOCK + 3] = x[i + BLOCK];
  __syncthreads();
  float total = 0;
  for (int tap = 0; tap < 7; tap++) total += taps[tap] * tile[threadIdx.x + tap];
  y[i] = total;
}

KERNEL(stencil_2d) {
  int column = THREAD % 512, row = THREAD / 512 + blockIdx.y * blockDim.y + threadIdx.y, at = row * 512 + column;
  if (column > 0 && column < 511 && row > 0) y[at] = 0.25f * (x[at - 1] + x[at + 1] + x[at - 512] + x[at + 512]);
}

KERNEL(stencil_3d) {
  float below = x[THREAD], here = x[n + THREAD];
  for (int layer = 1; layer < 15; layer++) {
    int at = layer * n + THREAD;
    float above = x[at + n];
    y[at] = here + 0.1f * (below + above + x[at - 1] + x[at + 1] + x[at - 64] + x[at + 64] - 6 * here);
    below = here, here = above;
  }
}

KERNEL(convolve_5x5) {
  int column = THREAD % 512, row = THREAD / 512;
  float total = 0;
  for (int dy = -2; dy <= 2; dy++)
    for (int dx = -2; dx <= 2; dx++) total += taps[(dy + 2) * 5 + dx + 2] * x[max(row + dy, 0) * 512 + min(max(column + dx, 0), 511)];
  y[THREAD] = total;
}

KERNEL(transpose) {
  __shared__ float tile[8][9];
  int a = threadIdx.x % 8, b = threadIdx.x / 8, across = blockIdx.x % 64 * 8, down = blockIdx.x / 64 * 8;
  tile[b][a] = x[(down + b) * 512 + across + a];
  __syncthreads();
  y[(across + b) * 512 + down + a] = tile[a][b];
}

KERNEL(matrix_vector) {
  float total = 0;
  for (int k = 0; k < n / 8192; k++) total += x[k * n + THREAD] * x[k];
  y[THREAD] = total;
}

KERNEL(matrix_tiles) {
  __shared__ float a[8][8], b[8][8];
  int across = threadIdx.x % 8, down = threadIdx.x / 8, row = blockIdx.x / 64 * 8 + down, column = blockIdx.x % 64 * 8 + across;
  float total = 0;
  for (int k = 0; k < n / 512; k += 8) {
    a[down][across] = x[row * 512 + k + across], b[down][across] = x[n + (k + down) * 512 + column];
    __syncthreads();
    for (int i = 0; i < 8; i++) total += a[down][i] * b[i][across];
    __syncthreads();
  }
  y[row * 512 + column] = total;
}

KERNEL(matrix_register_tiles) {
  __shared__ float a[8][64], b[8][64];
  float totals[8][8] = {};
  for (int k = 0; k < n / 4096; k += 8) {
    for (int i = 0; i < 8; i++) a[i][threadIdx.x] = x[(k + i) * 512 + threadIdx.x], b[i][threadIdx.x] = x[n + (k + i) * 512 + threadIdx.x];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; i++)
      for (int r = 0; r < 8; r++)
        for (int c = 0; c < 8; c++) totals[r][c] += a[i][threadIdx.x / 8 * 8 + r] * b[i][threadIdx.x % 8 * 8 + c];
    __syncthreads();
  }
  for (int r = 0; r < 8; r++)
    for (int c = 0; c < 8; c++) y[(r * 8 + c) * n + THREAD] = totals[r][c];
}

KERNEL(sparse_rows) {
  float total = 0;
  for (int at = keys[THREAD] & 255, end = keys[THREAD + 1] & 255; at < end; at++) total += x[at] * x[(unsigned)keys[n + at] % n];
  y[THREAD] = total;
}

KERNEL(solve_4x4) {
  float m[4][5];
  for (int i = 0; i < 20; i++) m[i / 5][i % 5] = x[i * n + THREAD];
  for (int pivot = 0; pivot < 4; pivot++)
    for (int row = 0; row < 4; row++) {
      float factor = row == pivot ? 0 : m[row][pivot] / m[pivot][pivot];
      for (int column = pivot; column < 5; column++) m[row][column] -= factor * m[pivot][column];
    }
  for (int i = 0; i < 4; i++) y[i * n + THREAD] = m[i][4] / m[i][i];
}

KERNEL(gelu) { GRID_STRIDE(i) y[i] = 0.5f * x[i] * (1 + tanhf(0.79788456f * (x[i] + 0.044715f * x[i] * x[i] * x[i]))); }

KERNEL(black_scholes) {
  float price = x[THREAD], strike = x[n + THREAD], years = x[2 * n + THREAD], root = 0.3f * sqrtf(years);
  float d = (logf(price / strike) + 0.065f * years) / root;
  y[THREAD] = price * 0.5f * erfcf(-d * 0.70710678f) - strike * expf(-0.02f * years) * 0.5f * erfcf((root - d) * 0.70710678f);
}

KERNEL(rotary) {
  float sine, cosine;
  sincosf(blockIdx.x * powf(10000, -(float)threadIdx.x / BLOCK), &sine, &cosine);
  float2 pair = ((const float2 *)x)[THREAD];
  ((float2 *)y)[THREAD] = make_float2(pair.x * cosine - pair.y * sine, pair.x * sine + pair.y * cosine);
}

KERNEL(fast_waves) { y[THREAD] = __sinf(x[THREAD]) * __fdividef(__cosf(x[n + THREAD]), __expf(x[THREAD])); }

KERNEL(haversine) {
  const double *p = (const double *)x + 4 * THREAD;
  double h = pow(sin((p[0] - p[2]) / 2), 2) + cos(p[0]) * cos(p[2]) * pow(sin((p[1] - p[3]) / 2), 2);
  y[THREAD] = 12742 * asin(sqrt(h));
}

KERNEL(wrap_angles) { y[THREAD] = fmodf(x[THREAD], 6.2831853f) + atan2f(x[n + THREAD], floorf(x[THREAD])); }

KERNEL(halves) { GRID_STRIDE(i) ((__half2 *)y)[i] = __hfma2(((const __half2 *)x)[i], __float2half2_rn(1.5f), ((__half2 *)y)[i]); }

KERNEL(quantize) { GRID_STRIDE(i) ((signed char *)keys)[i] = max(-127, min(127, __float2int_rn(x[i] * x[n]))); }

KERNEL(n_body) {
  __shared__ float4 bodies[BLOCK];
  float4 own = ((const float4 *)x)[THREAD];
  float3 force = {0, 0, 0};
  for (int tile = 0; tile < n / 16384; tile++) {
    bodies[threadIdx.x] = ((const float4 *)x)[tile * BLOCK + threadIdx.x];
    __syncthreads();
    for (int i = 0; i < blockDim.x; i++) {
      float dx = bodies[i].x - own.x, dy = bodies[i].y - own.y, dz = bodies[i].z - own.z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), pull = bodies[i].w * inverse * inverse * inverse;
      force.x += dx * pull, force.y += dy * pull, force.z += dz * pull;
    }
    __syncthreads();
  }
  ((float3 *)y)[THREAD] = force;
}

KERNEL(mandelbrot) {
  float re = 0, im = 0;
  int steps = 0;
  for (; steps < 256 && re * re + im * im < 4; steps++) {
    float next = re * re - im * im + x[THREAD];
    im = 2 * re * im + x[n + THREAD], re = next;
  }
  keys[THREAD] = steps;
}

KERNEL(philox) {
  uint4 counter = make_uint4(THREAD, n, 0, 0);
  uint2 key = make_uint2(keys[0], keys[1]);
  for (int round = 0; round < 10; round++) {
    counter = make_uint4(__umulhi(0xcd9e8d57, counter.z) ^ counter.y ^ key.x, 0xcd9e8d57 * counter.z,
                         __umulhi(0xd2511f53, counter.x) ^ counter.w ^ key.y, 0xd2511f53 * counter.x);
    key.x += 0x9e3779b9, key.y += 0xbb67ae85;
  }
  ((uint4 *)y)[THREAD] = counter;
}

KERNEL(modular_power) {
  unsigned long long base = (unsigned)keys[THREAD], result = 1, modulus = (unsigned)n | 1;
  for (unsigned exponent = keys[n + THREAD]; exponent; exponent /= 2, base = base * base % modulus)
    if (exponent & 1) result = result * base % modulus;
  keys[THREAD] = result;
}

KERNEL(blend_pixels) {
  uchar4 top = ((const uchar4 *)x)[THREAD], under = ((uchar4 *)y)[THREAD];
  auto mix = [&](int a, int b) { return (unsigned char)((a * top.w + b * (255 - top.w)) / 255); };
  ((uchar4 *)y)[THREAD] = make_uchar4(mix(top.x, under.x), mix(top.y, under.y), mix(top.z, under.z), 255);
}
