/* Loads a function as NCCL does, and prints the file that supplied it. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: dlopen_probe LIBRARY FUNCTION VERSION\n", stderr);
    return 2;
  }
  void* library = dlopen(argv[1], RTLD_NOW);
  void* function = library != NULL ? dlvsym(library, argv[2], argv[3]) : NULL;
  Dl_info origin;
  if (function == NULL || dladdr(function, &origin) == 0) {
    fprintf(stderr, "%s\n", dlerror()); /* NOLINT(concurrency-mt-unsafe): there is one thread. */
    return 1;
  }
  puts(origin.dli_fname);
  return 0;
}
