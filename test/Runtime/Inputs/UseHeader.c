// An application that has only HIP, and the header that attn-compile wrote for decode.mlir.
#include "launcher.h"

#include "Decode.h"

int main(void) {
  attn_decode_kernels kernels;
  attn_decode_arguments a;
  a.batch_size = 2;
  a.n_ctx_kv = 300;
  a.q = createOnDevice(a.batch_size, N_HEAD, 0);
  a.k = createOnDevice(a.batch_size, a.n_ctx_kv, 0);
  a.v = createOnDevice(a.batch_size, a.n_ctx_kv, 1);
  a.out = createOnDevice(a.batch_size, N_HEAD, 0);
  if (attn_decode_load(&kernels) || hipMalloc(&a.workspace, attn_decode_workspace_bytes(&a)) ||
      attn_decode_launch(&kernels, &a, NULL))
    return 1;
  printOutputs(a.batch_size, a.n_ctx_kv, a.out);
  a.n_ctx_kv = -1;
  printf("refused: %d\n", attn_decode_launch(&kernels, &a, NULL) == hipErrorInvalidValue);
  return attn_decode_unload(&kernels);
}
