// It compiles only if what attn declares of HIP agrees with HIP's own headers.
#include <hip/hip_runtime_api.h>

#include "Runtime/HipApi.h"

#include <assert.h>

#define CHECK(Result, name, ...)                                                                   \
  static_assert(__builtin_types_compatible_p(__typeof__(name), Result(__VA_ARGS__)), #name);
FOR_EACH_HIP_FUNCTION(CHECK)

static_assert(sizeof(hipError_t) == sizeof(unsigned), "hipError_t");
static_assert((int)HIP_OK == hipSuccess && (int)HIP_NO_DEVICE == hipErrorNoDevice, "codes");
static_assert(sizeof(HipProperties) == sizeof(hipDeviceProp_tR0600), "size");
static_assert(_Alignof(HipProperties) == _Alignof(hipDeviceProp_tR0600), "alignment");
static_assert(offsetof(HipProperties, gcnArchName) == offsetof(hipDeviceProp_tR0600, gcnArchName),
              "gcnArchName");

int main(void) {
  return HIP_LAUNCH_PARAM_BUFFER_POINTER != (void *)HIP_ARGUMENTS_POINTER ||
         HIP_LAUNCH_PARAM_BUFFER_SIZE != (void *)HIP_ARGUMENTS_SIZE ||
         HIP_LAUNCH_PARAM_END != (void *)HIP_ARGUMENTS_END;
}
