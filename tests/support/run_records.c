// run_records LIBRARY KERNEL: calls the kernel on each record from standard input, and writes it out.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
  static _Alignas(256) char record[1024];
  void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  void (*kernel)(char *) = library ? dlsym(library, arguments[2]) : NULL;
  if (!kernel) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  while (fread(record, sizeof record, 1, stdin)) {
    kernel(record);
    fwrite(record, sizeof record, 1, stdout);
  }
}
