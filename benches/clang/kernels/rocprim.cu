// rocPRIM's building blocks, and the kernels that its host functions launch.
#include "common.h"
#include <cstring>
#include <rocprim/rocprim.hpp>

#define WITH(name, ...) using name = __VA_ARGS__; __shared__ typename name::storage_type storage
#define ITEMS(type, from) type items[4]; rocprim::block_load_direct_blocked(THREAD, from, items)
#define STORE(to) rocprim::block_store_direct_blocked(THREAD, to, items)

KERNEL(rocprim_block_reduce) { WITH(Reduce, rocprim::block_reduce<float, BLOCK>); ITEMS(float, x); Reduce().reduce(items, y[THREAD], storage); }
KERNEL(rocprim_warp_scan) { WITH(Scan, rocprim::warp_scan<int, 64>); Scan().inclusive_scan(keys[THREAD], keys[THREAD], storage); }
KERNEL(rocprim_block_scan) { WITH(Scan, rocprim::block_scan<int, BLOCK>); ITEMS(int, keys); Scan().exclusive_scan(items, items, 0, storage); STORE(keys); }
KERNEL(rocprim_radix_sort) { WITH(Sort, rocprim::block_radix_sort<float, BLOCK, 4>); ITEMS(float, x); Sort().sort(items, storage); STORE(y); }
KERNEL(rocprim_bitonic_sort) { WITH(Sort, rocprim::block_sort<int, BLOCK>); Sort().sort(keys[THREAD], storage); }
KERNEL(rocprim_exchange) { WITH(Exchange, rocprim::block_exchange<float, BLOCK, 4>); ITEMS(float, x); Exchange().blocked_to_striped(items, items, storage); STORE(y); }

void launch(void *scratch, size_t bytes, float *x, int *keys, int n) {
  (void)rocprim::reduce(scratch, bytes, x, x, n);
  (void)rocprim::inclusive_scan(scratch, bytes, keys, keys, n);
  (void)rocprim::radix_sort_keys(scratch, bytes, keys, keys, n);
  (void)rocprim::histogram_even(scratch, bytes, x, n, keys, 65, 0.0f, 1.0f);
  (void)rocprim::transform(x, x, n, rocprim::identity<float>());
}
