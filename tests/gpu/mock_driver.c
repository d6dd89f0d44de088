// A stand-in for libcuda that tests the runner itself. Its one kernel adds 1 to each record's first byte.
#include <stdlib.h>
#include <string.h>

int cuInit(void) { return 0; }
int cuDeviceGet(void) { return 0; }
int cuCtxCreate_v2(void) { return 0; }
int cuCtxSetLimit(void) { return 0; }
int cuCtxDestroy_v2(void) { return 0; }
int cuCtxSynchronize(void) { return 0; }
int cuModuleUnload(void) { return 0; }
int cuModuleLoadData(const char **module, const char *ptx) { *module = ptx; return 0; }
int cuModuleGetFunction(void **function, const char *ptx, const char *name) { return strstr(ptx, name) ? 0 : 500; }
int cuMemAlloc_v2(void **memory, size_t size) { *memory = malloc(size); return 0; }
int cuMemFree_v2(void *memory) { free(memory); return 0; }
int cuMemcpyHtoD_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }

int cuLaunchKernel(void *function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                   unsigned block_z, unsigned shared, void *stream, char ***parameters, void *extra) {
  for (size_t thread = 0; thread < blocks * threads; thread++) (*parameters[0])[thread * 1024]++;
  return 0;
}
