// What the files of the generated project share.
#define DEVICE __attribute__((device))
#define GLOBAL __attribute__((global))
#ifdef __HIP__
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define BARRIER __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
#else
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define BLOCK __nvvm_read_ptx_sreg_ctaid_x()
#define BARRIER __syncthreads()
#endif

struct Tile { float items[12]; };
using Step = void (*)(Tile &, int);
using Combine = float (*)(float, float);
extern DEVICE Step steps[100];
extern DEVICE Combine const combiners[100];

template <int Terms> DEVICE float polynomial(float x) {
  float total = 1;
  for (int term = 1; term <= Terms; term++) total = total * x + 1.0f / term;
  return total;
}

template <int Radius> DEVICE void smooth(Tile &tile, float weight) {
  for (int i = Radius; i < 12 - Radius; i++) tile.items[i] += (tile.items[i - Radius] + tile.items[i + Radius]) / weight;
}

DEVICE inline float block_sum(float *shared, float value) {
  for (int half = 128; half > 0; half /= 2) {
    shared[THREAD] = value;
    BARRIER;
    if (THREAD < half) value += shared[THREAD + half];
    BARRIER;
  }
  return value;
}

template <class Op, int Variant> GLOBAL void collective(const float *x, float *y, const int *plan, int n) {
  __attribute__((shared)) float shared[256];
  Tile tile;
  float total = 0;
  for (int start = BLOCK * 256 + THREAD; start < n; start += 65536) {
    for (int i = 0; i < 12; i++) tile.items[i] = Op::apply(x[start + i * n]);
    smooth<1 + Variant % 3>(tile, x[Variant]);
    if (Variant % 2) steps[plan[0]](tile, plan[1]);
    for (int i = 0; i < 12; i++) total += polynomial<2 + Variant / 2>(tile.items[i]);
  }
  total = block_sum(shared, total);
  if (THREAD == 0) y[BLOCK] = combiners[plan[2]](total, y[BLOCK]);
}
