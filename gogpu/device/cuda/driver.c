#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

// gorgonia.org/cu calls cuInit from init(), and exits when that fails. The linker's --wrap sends
// that call here, and gg_driver_open makes the real one.
CUresult __wrap_cuInit(unsigned flags) {
  (void)flags;
  return CUDA_SUCCESS;
}

// Two steps, so that cuda.h's macros pick the versioned name first.
#define QUOTE(symbol) #symbol
#define NAME(symbol) QUOTE(symbol)

// Symbols bind lazily, and calling a missing one kills the process: list here each one that this package uses.
static const char *const required[] = {
    NAME(cuCtxGetCurrent), NAME(cuCtxPopCurrent), NAME(cuCtxPushCurrent), NAME(cuCtxSynchronize),
    NAME(cuCtxEnablePeerAccess), NAME(cuDeviceCanAccessPeer), NAME(cuDevicePrimaryCtxGetState), NAME(cuMemcpyPeerAsync),
    NAME(cuDeviceGet), NAME(cuDeviceGetAttribute), NAME(cuDeviceGetCount), NAME(cuDeviceGetName),
    NAME(cuDeviceGetUuid), NAME(cuDevicePrimaryCtxRetain), NAME(cuDeviceTotalMem), NAME(cuDriverGetVersion),
    NAME(cuEventCreate), NAME(cuEventElapsedTime), NAME(cuEventQuery), NAME(cuEventRecord),
    NAME(cuFuncGetAttribute), NAME(cuFuncSetAttribute), NAME(cuGetErrorName), NAME(cuGetErrorString),
    NAME(cuGraphAddKernelNode), NAME(cuGraphCreate), NAME(cuGraphDestroy), NAME(cuGraphExecDestroy),
    NAME(cuGraphInstantiateWithFlags), NAME(cuGraphLaunch),
    NAME(cuInit), NAME(cuLaunchKernel), NAME(cuLaunchKernelEx), NAME(cuMemAlloc), NAME(cuMemFree), NAME(cuMemFreeHost),
    NAME(cuMemGetInfo), NAME(cuMemHostAlloc), NAME(cuMemcpyAsync), NAME(cuMemsetD8Async),
    NAME(cuModuleGetFunction), NAME(cuModuleGetGlobal), NAME(cuModuleLoadData),
    NAME(cuOccupancyMaxActiveBlocksPerMultiprocessor), NAME(cuPointerGetAttributes), NAME(cuStreamCreate),
    NAME(cuStreamIsCapturing), NAME(cuStreamQuery), NAME(cuStreamWaitEvent), NAME(cuStreamWaitValue32),
    NAME(cuTensorMapEncodeTiled), NAME(cuThreadExchangeStreamCaptureMode),
};

int gg_driver_open(const char **detail) {
  static char reason[512];
  *detail = reason;
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL);
  if (!driver) {
    snprintf(reason, sizeof reason, "the NVIDIA driver is not installed (%s)", dlerror());
    return -1;
  }
  for (size_t i = 0; i < sizeof required / sizeof *required; i++) {
    if (!dlsym(driver, required[i])) {
      snprintf(reason, sizeof reason, "the NVIDIA driver lacks %s: version 525 or later is needed", required[i]);
      return -1;
    }
  }
  return ((CUresult(*)(unsigned))dlsym(driver, "cuInit"))(0);
}

static CUresult push(uintptr_t context, int *pushed) {
  CUcontext current;
  CUresult result = cuCtxGetCurrent(&current);
  *pushed = 0;
  if (result == CUDA_SUCCESS && current != (CUcontext)context) {
    result = cuCtxPushCurrent((CUcontext)context);
    *pushed = result == CUDA_SUCCESS;
  }
  return result;
}

static void pop(int pushed) {
  CUcontext ours;
  if (pushed) cuCtxPopCurrent(&ours);
}

// While any thread captures a graph, an allocation or an event query on any other would spoil the
// capture. The relaxed mode lifts that for this thread.
gg_scope gg_enter(uintptr_t context) {
  gg_scope scope = {0};
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  scope.result = push(context, &scope.pushed);
  if (scope.result == CUDA_SUCCESS) cuThreadExchangeStreamCaptureMode(&mode);
  scope.mode = mode;
  return scope;
}

void gg_leave(gg_scope scope) {
  CUstreamCaptureMode mode = scope.mode;
  cuThreadExchangeStreamCaptureMode(&mode);
  pop(scope.pushed);
}

gg_value gg_pinned_alloc(size_t bytes) {
  void *ptr = NULL;
  CUresult result = cuMemHostAlloc(&ptr, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  return (gg_value){result, (uintptr_t)ptr};
}

gg_value gg_capturing(uintptr_t context, uintptr_t stream) {
  int pushed;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = push(context, &pushed);
  if (result == CUDA_SUCCESS) result = cuStreamIsCapturing((CUstream)stream, &status);
  pop(pushed);
  return (gg_value){result, status != CU_STREAM_CAPTURE_STATUS_NONE};
}

gg_value gg_locate(uintptr_t ptr) {
  unsigned type = 0;
  int ordinal = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void *values[] = {&type, &ordinal};
  CUresult result = cuPointerGetAttributes(2, names, values, ptr);
  return (gg_value){result, type == 0 ? 0 : type == CU_MEMORYTYPE_HOST ? 1 : 2 + ordinal};
}

int gg_context_event(uintptr_t event, int record) {
  CUresult (*call)(CUcontext, CUevent) = dlsym(RTLD_DEFAULT, record ? "cuCtxRecordEvent" : "cuCtxWaitEvent");
  CUcontext context;
  CUresult result = call ? cuCtxGetCurrent(&context) : CUDA_ERROR_NOT_SUPPORTED;
  return result == CUDA_SUCCESS ? call(context, (CUevent)event) : result;
}

int gg_reach(uintptr_t context) { return cuCtxEnablePeerAccess((CUcontext)context, 0); }

int gg_allow_shared(uintptr_t function, int bytes) {
  return cuFuncSetAttribute((CUfunction)function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
}

int gg_tensor_map(uintptr_t context, const gg_boxes *boxes, char *map) {
  static const cuuint32_t every[4] = {1, 1, 1, 1};
  _Alignas(128) CUtensorMap aligned;
  int pushed;
  CUresult result = push(context, &pushed);
  if (result == CUDA_SUCCESS)
    result = cuTensorMapEncodeTiled(&aligned, boxes->type, 4, (void *)boxes->ptr, boxes->shape, boxes->strides, boxes->box, every,
                                    CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                    boxes->ahead ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  pop(pushed);
  memcpy(map, &aligned, sizeof aligned);
  return result;
}

int gg_launch(uintptr_t context, uintptr_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
              unsigned bz, unsigned shared, int manner, uintptr_t stream, char *values, const int32_t *offsets, int count) {
  void *params[count + 1];
  for (int i = 0; i < count; i++) params[i] = values + offsets[i];
  int pushed;
  CUresult result = push(context, &pushed);
  if (result == CUDA_SUCCESS && manner != GG_PLAIN) {
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchAttribute cooperative = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    const CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared, (CUstream)stream, manner == GG_EARLY ? &early : &cooperative, 1};
    result = cuLaunchKernelEx(&config, (CUfunction)function, params, NULL);
  } else if (result == CUDA_SUCCESS) {
    result = cuLaunchKernel((CUfunction)function, gx, gy, gz, bx, by, bz, shared, (CUstream)stream, params, NULL);
  }
  pop(pushed);
  return result;
}

gg_value gg_graph_create(void) {
  CUgraph graph = NULL;
  CUresult result = cuGraphCreate(&graph, 0);
  return (gg_value){result, (uintptr_t)graph};
}

gg_value gg_graph_add(uintptr_t graph, uintptr_t before, uintptr_t function, const unsigned *shape, int early, char *values,
                      const int32_t *offsets, int count) {
  void *params[count + 1];
  for (int i = 0; i < count; i++) params[i] = values + offsets[i];
  const CUDA_KERNEL_NODE_PARAMS launch = {(CUfunction)function, shape[0], shape[1], shape[2], shape[3], shape[4], shape[5], shape[6], params};
  CUresult (*link)(CUgraph, const CUgraphNode *, const CUgraphNode *, const CUgraphEdgeData *, size_t) = NULL;
  if (early && before) link = dlsym(RTLD_DEFAULT, "cuGraphAddDependencies_v2");
  CUgraphNode from = (CUgraphNode)before, node = NULL;
  CUresult result = cuGraphAddKernelNode(&node, (CUgraph)graph, &from, before && !link, &launch);
  const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  if (result == CUDA_SUCCESS && link) result = link((CUgraph)graph, &from, &node, &edge, 1);
  return (gg_value){result, (uintptr_t)node};
}

gg_value gg_graph_instantiate(uintptr_t graph) {
  CUgraphExec ready = NULL;
  CUresult result = cuGraphInstantiateWithFlags(&ready, (CUgraph)graph, 0);
  return (gg_value){result, (uintptr_t)ready};
}

int gg_graph_launch(uintptr_t ready, uintptr_t stream) { return cuGraphLaunch((CUgraphExec)ready, (CUstream)stream); }

void gg_graph_destroy(uintptr_t graph, uintptr_t ready) {
  if (ready) cuGraphExecDestroy((CUgraphExec)ready);
  if (graph) cuGraphDestroy((CUgraph)graph);
}
