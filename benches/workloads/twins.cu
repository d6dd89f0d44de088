// The kernels of twins.rs, in CUDA C.

union alignas(16) Record {
  unsigned char bytes[1024];
  unsigned words[256];
  float reals[256];
};

#define KERNEL(name) extern "C" __global__ void name(Record *records)
#define RECORD (records[(size_t)blockIdx.x * 64 + threadIdx.x])

KERNEL(axpy) {
  float *x = RECORD.reals, *y = x + 128;
  for (int i = 0; i < 128; i++) y[i] += 2.5f * x[i];
}

KERNEL(dot) {
  float *x = RECORD.reals, *y = x + 128, sum = 0;
  for (int i = 0; i < 128; i++) sum += x[i] * y[i];
  x[0] = sum;
}

KERNEL(stencil) {
  float *x = RECORD.reals, *y = x + 128;
  for (int i = 0; i < 126; i++) y[i] = x[i] + 2.0f * x[i + 1] + x[i + 2];
}

KERNEL(histogram) {
  unsigned bins[16] = {};
  for (int i = 0; i < 1024; i++) bins[RECORD.bytes[i] >> 4]++;
  for (int i = 0; i < 16; i++) RECORD.words[i] = bins[i];
}

KERNEL(escape_time) {
  float cx = RECORD.bytes[0] / 128.0f - 1.5f, cy = RECORD.bytes[1] / 128.0f - 1.5f, x = 0, y = 0;
  unsigned steps = 0;
  for (; steps < 1000 && x * x + y * y < 4; steps++) {
    float next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
  }
  RECORD.words[0] = steps;
}
