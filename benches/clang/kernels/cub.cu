// CUB's and Thrust's building blocks, and the kernels that their host functions launch.
#include "common.h"
#include <cub/cub.cuh>
#include <thrust/binary_search.h>
#include <thrust/complex.h>
#include <thrust/device_ptr.h>
#include <thrust/execution_policy.h>
#include <thrust/random.h>
#include <thrust/transform.h>

#define WITH(name, ...) using name = __VA_ARGS__; __shared__ typename name::TempStorage storage
#define ITEMS(type, from) type items[4]; cub::LoadDirectBlocked(THREAD, from, items)

KERNEL(cub_block_reduce) { WITH(Reduce, cub::BlockReduce<float, BLOCK>); ITEMS(float, x); y[THREAD] = Reduce(storage).Sum(items); }
KERNEL(cub_warp_scan) { WITH(Scan, cub::WarpScan<int>); Scan(storage).InclusiveSum(keys[THREAD], keys[THREAD]); }
KERNEL(cub_block_scan) { WITH(Scan, cub::BlockScan<int, BLOCK>); ITEMS(int, keys); Scan(storage).ExclusiveSum(items, items); cub::StoreDirectBlocked(THREAD, keys, items); }
KERNEL(cub_radix_sort) { WITH(Sort, cub::BlockRadixSort<float, BLOCK, 4>); ITEMS(float, x); Sort(storage).Sort(items); cub::StoreDirectBlocked(THREAD, y, items); }
KERNEL(cub_merge_sort) { WITH(Sort, cub::BlockMergeSort<int, BLOCK, 4>); ITEMS(int, keys); Sort(storage).Sort(items, thrust::less<int>()); cub::StoreDirectBlocked(THREAD, keys, items); }
KERNEL(cub_exchange) { WITH(Exchange, cub::BlockExchange<float, BLOCK, 4>); ITEMS(float, x); Exchange(storage).BlockedToStriped(items, items); cub::StoreDirectBlocked(THREAD, y, items); }
KERNEL(cub_histogram) {
  WITH(Histogram, cub::BlockHistogram<unsigned char, BLOCK, 4, 256>);
  __shared__ int bins[256];
  ITEMS(unsigned char, (const unsigned char *)x);
  Histogram(storage).Histogram(items, bins);
  __syncthreads();
  keys[THREAD] = bins[threadIdx.x];
}
KERNEL(thrust_search) { keys[THREAD] = thrust::lower_bound(thrust::seq, x, x + n, y[THREAD]) - x; }
KERNEL(thrust_complex) { auto *z = (thrust::complex<float> *)y + THREAD; *z = thrust::sqrt(*z * *z / thrust::complex<float>(x[THREAD], 1)); }
KERNEL(thrust_random) {
  thrust::minstd_rand engine(keys[0]);
  engine.discard(THREAD);
  y[THREAD] = thrust::uniform_real_distribution<float>()(engine);
}

#ifndef TIMED
void launch(void *scratch, size_t bytes, float *x, int *keys, int n) {
  cub::DeviceReduce::Sum(scratch, bytes, x, x, n);
  cub::DeviceScan::InclusiveSum(scratch, bytes, keys, keys, n);
  cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, keys, n);
  cub::DeviceSelect::Unique(scratch, bytes, keys, keys, keys, n);
  cub::DeviceHistogram::HistogramEven(scratch, bytes, x, keys, 65, 0.0f, 1.0f, n);
  thrust::transform(thrust::device, x, x + n, x, thrust::negate<float>());
}
#endif
