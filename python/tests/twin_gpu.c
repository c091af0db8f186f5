// Preloaded, this makes the first GPU look like two, each with a context of its own. So memory, streams, events and
// modules of one are as foreign to the other as on two real GPUs. TWIN_PEERS=1 says that they can reach each other.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #name))

static void *second;
int twin_peer_copies, twin_peers_enabled;

int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int length, int device) { return REAL(cuDeviceGetName)(name, length, 0); }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return REAL(cuDeviceTotalMem_v2)(bytes, 0); }
int cuDeviceGetUuid(void *uuid, int device) { return REAL(cuDeviceGetUuid)(uuid, 0); }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return REAL(cuDeviceGetAttribute)(value, attribute, 0); }
int cuDeviceCanAccessPeer(int *can, int device, int peer) { return *can = device != peer && !strcmp(getenv("TWIN_PEERS"), "1"), 0; }
int cuCtxEnablePeerAccess(void *context, unsigned flags) { return twin_peers_enabled++, 0; }

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
  if (device == 0) return REAL(cuDevicePrimaryCtxGetState)(0, flags, active);
  return *flags = 0, *active = second != NULL, 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  if (device == 0) return REAL(cuDevicePrimaryCtxRetain)(context, 0);
  int result = second ? 0 : REAL(cuCtxCreate_v2)(&second, 0, 0) ?: REAL(cuCtxPopCurrent_v2)(context);
  return *context = second, result;
}

int cuMemcpyPeerAsync(void *dst, void *to, void *src, void *from, size_t bytes, void *stream) {
  twin_peer_copies += to != from;
  return REAL(cuMemcpyPeerAsync)(dst, to, src, from, bytes, stream);
}
