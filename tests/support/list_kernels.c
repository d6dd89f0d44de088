// list_kernels LIBRARY < CODE_OBJECT: prints the kernels that ROCm's metadata reader finds, as HIP asks it.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  uint64_t handle;
} Handle;

enum { DATA_KIND_EXECUTABLE = 8 };

static void *library;

static void *function(const char *name) {
  void *found = library ? dlsym(library, name) : NULL;
  if (!found) {
    fprintf(stderr, "%s\n", dlerror());
    exit(1);
  }
  return found;
}

// Calls `amd_comgr_NAME`, whose parameters have the types in `types`, and exits if it fails.
#define COMGR(name, types, ...)                                         \
  if (((int(*) types)function("amd_comgr_" #name))(__VA_ARGS__) != 0) { \
    fprintf(stderr, "amd_comgr_" #name " failed\n");                    \
    exit(1);                                                            \
  }

int main(int count, char **arguments) {
  library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  fseek(stdin, 0, SEEK_END);
  size_t size = ftell(stdin);
  rewind(stdin);
  char *bytes = malloc(size);
  if (!bytes || fread(bytes, 1, size, stdin) != size) {
    perror("cannot read the code object");
    return 1;
  }

  Handle data, metadata, kernels;
  size_t kernel_count;
  COMGR(create_data, (int, Handle *), DATA_KIND_EXECUTABLE, &data)
  COMGR(set_data, (Handle, size_t, const char *), data, size, bytes)
  COMGR(get_data_metadata, (Handle, Handle *), data, &metadata)
  COMGR(metadata_lookup, (Handle, const char *, Handle *), metadata, "amdhsa.kernels", &kernels)
  COMGR(get_metadata_list_size, (Handle, size_t *), kernels, &kernel_count)
  for (size_t index = 0; index < kernel_count; index++) {
    Handle kernel, name;
    COMGR(index_list_metadata, (Handle, size_t, Handle *), kernels, index, &kernel)
    COMGR(metadata_lookup, (Handle, const char *, Handle *), kernel, ".name", &name)
    COMGR(get_metadata_string, (Handle, size_t *, char *), name, &size, NULL)
    char *text = malloc(size);
    COMGR(get_metadata_string, (Handle, size_t *, char *), name, &size, text)
    puts(text);
    free(text);
  }
}
