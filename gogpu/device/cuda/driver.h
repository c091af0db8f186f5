// The driver calls that gorgonia.org/cu lacks. Handles are integers, so that Go never takes one for a pointer.
#include <cuda.h>
#include <stdint.h>

// Loads and initialises the driver. A result of -1 means that it could not be loaded, and *detail says why.
int gg_driver_open(const char **detail);

// What a thread had before gg_enter.
typedef struct { int result, pushed, mode; } gg_scope;
gg_scope gg_enter(uintptr_t context);
void gg_leave(gg_scope scope);

typedef struct { int result; uintptr_t value; } gg_value;
gg_value gg_pinned_alloc(size_t bytes);
gg_value gg_capturing(uintptr_t context, uintptr_t stream);
// The value is 0 for ordinary host memory, 1 for page-locked memory, and 2 + N for memory of GPU N.
gg_value gg_locate(uintptr_t ptr);

// Makes the whole context wait for an event, or records all its work in one. Drivers before 555 give CUDA_ERROR_NOT_SUPPORTED.
int gg_context_event(uintptr_t event, int record);

// An array of four axes, the innermost first, and the box in which it is copied. map takes sizeof(CUtensorMap) bytes.
typedef struct { uintptr_t ptr; cuuint64_t shape[4], strides[3]; cuuint32_t box[4]; int type, ahead; } gg_boxes;
int gg_tensor_map(uintptr_t context, const gg_boxes *boxes, char *map);

// Gives the current context access to the memory of another.
int gg_reach(uintptr_t context);

int gg_allow_shared(uintptr_t function, int bytes);
enum { GG_PLAIN, GG_EARLY, GG_COOPERATIVE };
int gg_launch(uintptr_t context, uintptr_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
              unsigned bz, unsigned shared, int manner, uintptr_t stream, char *values, const int32_t *offsets, int count);

// These need a current context. shape is the grid, the block and the bytes of shared memory. before may be 0.
gg_value gg_graph_create(void);
gg_value gg_graph_add(uintptr_t graph, uintptr_t before, uintptr_t function, const unsigned *shape, int early, char *values,
                      const int32_t *offsets, int count);
gg_value gg_graph_instantiate(uintptr_t graph);
int gg_graph_launch(uintptr_t ready, uintptr_t stream);
void gg_graph_destroy(uintptr_t graph, uintptr_t ready);
