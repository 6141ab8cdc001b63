// Data for decode.mlir, in device memory. All scores are equal and value j of sequence b is
// j + 1000 b, so an output is their mean. Include HIP's declarations first.
#include <stdio.h>
#include <stdlib.h>

enum { N_HEAD = 2, D_HEAD = 32 };

static float *createOnDevice(int64_t batch, int64_t rows, float step) {
  size_t count = (size_t)(batch * rows * D_HEAD);
  float *host = (float *)calloc(count + 1, sizeof(float));
  for (size_t i = 0; i < count; i++)
    host[i] = step * (float)(i / D_HEAD % (size_t)rows + i / D_HEAD / (size_t)rows * 1000);
  void *device = NULL;
  if (count && (hipMalloc(&device, count * 4) || hipMemcpyHtoD(device, host, count * 4)))
    abort();
  free(host);
  return (float *)device;
}

static void printOutputs(int64_t batch, int64_t keys, void *out) {
  float host[4][N_HEAD][D_HEAD];
  if (batch && hipMemcpyDtoH(host, out, (size_t)batch * sizeof host[0]))
    abort();
  printf("%d keys:", (int)keys);
  for (int b = 0; b < batch; b++)
    printf(" %.1f %.1f", host[b][0][0], host[b][N_HEAD - 1][D_HEAD - 1]);
  puts(" end");
}
