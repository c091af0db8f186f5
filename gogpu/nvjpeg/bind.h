// nvJPEG's calls, bound at run time. Each function returns its status, which is 0 for success.
// Addresses that Go passes are integers, since none is of Go's memory.
#include <stddef.h>
#include <stdint.h>

enum { GG_HYBRID = 1, GG_GPU_HYBRID = 2, GG_HARDWARE = 3 };  // nvjpegBackend_t
enum { GG_NOT_SUPPORTED = 4 };

// A file on the host, and its dense grey or RGB pixels on the GPU.
typedef struct {
  uintptr_t file, pixels;
  size_t bytes;
  int width, height, channels;
} gg_image;

// Returns why the library cannot be used, or NULL.
const char *gg_jpeg_open(const char *path, int version[3]);
int gg_jpeg_handle(int backend, void **handle);
int gg_jpeg_engines(void *handle);  // a count, not a status

// The hardware engines. A parser, like a state, serves one thread at a time.
int gg_parser_create(void *handle, void **parser);
void gg_parser_destroy(void *parser);
int gg_batch_accepts(void *handle, void *parser, gg_image image);
int gg_batch_create(void *handle, void **state);
void gg_batch_destroy(void *state);
int gg_batch_decode(void *handle, void *state, const gg_image *images, int count, uintptr_t stream);

// The CUDA decoders, for one image at a time. The first shares the Huffman codes with the GPU; the second reads any file.
typedef struct {
  void *handle, *parsed, *params, *pinned, *device, *decoder[2], *state[2];
  int chosen;
} gg_single;
int gg_single_create(gg_single *s);
void gg_single_destroy(gg_single *s);
int gg_single_prepare(gg_single *s, gg_image image);
int gg_single_queue(gg_single *s, gg_image image, uintptr_t stream);

typedef struct {
  void *handle, *state, *params;
  int quality, channels;
} gg_encoder;
int gg_encoder_create(gg_encoder *e, uintptr_t stream);
void gg_encoder_destroy(gg_encoder *e);
int gg_encoder_queue(gg_encoder *e, gg_image image, int quality, uintptr_t stream);
// With a file of 0, it only gives the size.
int gg_encoder_fetch(gg_encoder *e, uintptr_t file, size_t *bytes, uintptr_t stream);
