/* Prints the file that supplied a function of each library that it is linked with. */
#include <dlfcn.h>
#include <infiniband/efadv.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <stdio.h>

static void print_origin(void* function) {
  Dl_info origin;
  puts(dladdr(function, &origin) != 0 ? origin.dli_fname : "unknown");
}

int main(void) {
  print_origin((void*)ibv_alloc_pd);
  print_origin((void*)mlx5dv_open_device);
  print_origin((void*)efadv_query_device);
  return 0;
}
