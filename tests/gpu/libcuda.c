// A stand-in for the CUDA driver, under which Triton's own launcher runs with no card. It computes
// nothing. It prints each launch, and refuses one that a card would.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda.h"

typedef struct {
  char name[200];
  int shared_allowed;
} Function;

static int setting(const char* name) { return atoi(getenv(name)); }

static CUresult give(int* answer, int value) {
  *answer = value;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* answer, CUdevice_attribute what, CUdevice device) {
  switch (what) {
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return give(answer, setting("SHARED_BYTES"));
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return give(answer, 32);
    default:
      return give(answer, 1);
  }
}

CUresult cuFuncGetAttribute(int* answer, CUfunction_attribute what, CUfunction function) {
  return give(answer, what == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute what, int value) {
  if (what == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    ((Function*)function)->shared_allowed = value;
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = (CUmodule)image;
  return memcmp(image, "\177ELF", 4) ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* found, CUmodule module, const char* name) {
  Function* function = malloc(sizeof(Function));
  snprintf(function->name, sizeof function->name, "%s", name);
  function->shared_allowed = 48 << 10;
  *found = (CUfunction)function;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction kernel, void** values, void** extra) {
  const Function* function = (Function*)kernel;
  if (c->gridDimX == 0 || c->blockDimX > 1024 || c->sharedMemBytes > function->shared_allowed) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  printf("launched %s\n", function->name);
  fflush(stdout);
  return setting("LAUNCH_STATUS");
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = "the stand-in refused";
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = (CUcontext)1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) { return give(device, index); }

// Any pointer passes for the device's.
CUresult cuPointerGetAttribute(void* answer, CUpointer_attribute what, CUdeviceptr pointer) {
  *(CUdeviceptr*)answer = pointer;
  return CUDA_SUCCESS;
}

// Triton's module links to these too, and has no use for their answers here.
#define IGNORED(name)                  \
  int ignored_##name() __asm__(#name); \
  int ignored_##name() { return CUDA_SUCCESS; }
IGNORED(cuCtxGetDevice)
IGNORED(cuCtxGetLimit)
IGNORED(cuCtxSetCurrent)
IGNORED(cuCtxSetLimit)
IGNORED(cuDevicePrimaryCtxRetain)
IGNORED(cuDriverGetVersion)
IGNORED(cuFuncSetCacheConfig)
IGNORED(cuModuleUnload)
IGNORED(cuStreamIsCapturing)
