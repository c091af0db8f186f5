#include "bind.h"

#include <dlfcn.h>

// nvjpegImage_t. It, the constants and the signatures below are the same in versions 12 and 13.
typedef struct {
  uintptr_t channel[4];
  size_t pitch[4];
} planes;

enum { OUTPUT_Y = 2, RGB_INTERLEAVED = 5, CSS_420 = 2, CSS_GREY = 6, INTERPOLATE_CHROMA = 1 << 5 };

#define FUNCTIONS(F)                                                                                  \
  F(GetProperty, int, int *)                                                                          \
  F(CreateEx, int, void *, void *, unsigned, void **)                                                 \
  F(GetHardwareDecoderInfo, void *, int *, int *)                                                     \
  F(JpegStateCreate, void *, void **)                                                                 \
  F(JpegStateDestroy, void *)                                                                         \
  F(JpegStreamCreate, void *, void **)                                                                \
  F(JpegStreamDestroy, void *)                                                                        \
  F(JpegStreamParse, void *, uintptr_t, size_t, int, int, void *)                                     \
  F(JpegStreamParseHeader, void *, uintptr_t, size_t, void *)                                         \
  F(JpegStreamGetFrameDimensions, void *, int *, int *)                                               \
  F(DecodeBatchedSupported, void *, void *, int *)                                                    \
  F(DecodeBatchedInitialize, void *, void *, int, int, int)                                           \
  F(DecodeBatched, void *, void *, const uintptr_t *, const size_t *, planes *, uintptr_t)            \
  F(DecoderCreate, void *, int, void **)                                                              \
  F(DecoderDestroy, void *)                                                                           \
  F(DecoderStateCreate, void *, void *, void **)                                                      \
  F(DecoderJpegSupported, void *, void *, void *, int *)                                              \
  F(BufferPinnedCreate, void *, void *, void **)                                                      \
  F(BufferPinnedDestroy, void *)                                                                      \
  F(BufferDeviceCreate, void *, void *, void **)                                                      \
  F(BufferDeviceDestroy, void *)                                                                      \
  F(StateAttachPinnedBuffer, void *, void *)                                                          \
  F(StateAttachDeviceBuffer, void *, void *)                                                          \
  F(DecodeParamsCreate, void *, void **)                                                              \
  F(DecodeParamsDestroy, void *)                                                                      \
  F(DecodeParamsSetOutputFormat, void *, int)                                                         \
  F(DecodeJpegHost, void *, void *, void *, void *, void *)                                           \
  F(DecodeJpegTransferToDevice, void *, void *, void *, void *, uintptr_t)                            \
  F(DecodeJpegDevice, void *, void *, void *, planes *, uintptr_t)                                    \
  F(EncoderStateCreate, void *, void **, uintptr_t)                                                   \
  F(EncoderStateDestroy, void *)                                                                      \
  F(EncoderParamsCreate, void *, void **, uintptr_t)                                                  \
  F(EncoderParamsDestroy, void *)                                                                     \
  F(EncoderParamsSetQuality, void *, int, uintptr_t)                                                  \
  F(EncoderParamsSetOptimizedHuffman, void *, int, uintptr_t)                                         \
  F(EncoderParamsSetSamplingFactors, void *, int, uintptr_t)                                          \
  F(EncodeImage, void *, void *, void *, const planes *, int, int, int, uintptr_t)                    \
  F(EncodeYUV, void *, void *, void *, const planes *, int, int, int, uintptr_t)                      \
  F(EncodeRetrieveBitstream, void *, void *, uintptr_t, size_t *, uintptr_t)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
static struct { FUNCTIONS(DECLARE) } nv;

#define TRY(call)              \
  do {                         \
    int status = nv.call;      \
    if (status) return status; \
  } while (0)
#define DESTROY(kind, object) \
  if (object) nv.kind##Destroy(object)

const char *gg_jpeg_open(const char *path, int version[3]) {
  void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  if (!library) return dlerror();
#define BIND(name, ...) \
  if (!(nv.name = dlsym(library, "nvjpeg" #name))) return "it lacks nvjpeg" #name;
  FUNCTIONS(BIND)
  for (int part = 0; part < 3; part++) nv.GetProperty(part, &version[part]);
  return NULL;
}

// Interpolated chroma is what libjpeg gives, and so what every viewer shows. The strict mode is left off,
// since it halves the speed and still lets most damage through.
int gg_jpeg_handle(int backend, void **handle) { return nv.CreateEx(backend, NULL, NULL, INTERPOLATE_CHROMA, handle); }

int gg_jpeg_engines(void *handle) {
  int engines, cores;
  return nv.GetHardwareDecoderInfo(handle, &engines, &cores) ? 0 : engines * cores;
}

static planes planes_of(gg_image image) { return (planes){{image.pixels}, {(size_t)image.width * image.channels}}; }

static int format_of(gg_image image) { return image.channels == 1 ? OUTPUT_Y : RGB_INTERLEAVED; }

// The room for the pixels was sized by another parser. If this one disagreed, it would write past the end.
static int same_size(void *parsed, gg_image image) {
  int width, height;
  TRY(JpegStreamGetFrameDimensions(parsed, &width, &height));
  return width == image.width && height == image.height ? 0 : GG_NOT_SUPPORTED;
}

int gg_parser_create(void *handle, void **parser) { return nv.JpegStreamCreate(handle, parser); }

void gg_parser_destroy(void *parser) { DESTROY(JpegStream, parser); }

int gg_batch_accepts(void *handle, void *parser, gg_image image) {
  int refused;
  TRY(JpegStreamParseHeader(handle, image.file, image.bytes, parser));
  TRY(DecodeBatchedSupported(handle, parser, &refused));
  return refused ? GG_NOT_SUPPORTED : same_size(parser, image);
}

int gg_batch_create(void *handle, void **state) { return nv.JpegStateCreate(handle, state); }

void gg_batch_destroy(void *state) { DESTROY(JpegState, state); }

int gg_batch_decode(void *handle, void *state, const gg_image *images, int count, uintptr_t stream) {
  uintptr_t files[count];
  size_t sizes[count];
  planes outputs[count];
  for (int i = 0; i < count; i++) files[i] = images[i].file, sizes[i] = images[i].bytes, outputs[i] = planes_of(images[i]);
  TRY(DecodeBatchedInitialize(handle, state, count, 1, format_of(images[0])));
  return nv.DecodeBatched(handle, state, files, sizes, outputs, stream);
}

int gg_single_create(gg_single *s) {
  TRY(JpegStreamCreate(s->handle, &s->parsed));
  TRY(DecodeParamsCreate(s->handle, &s->params));
  TRY(BufferPinnedCreate(s->handle, NULL, &s->pinned));
  TRY(BufferDeviceCreate(s->handle, NULL, &s->device));
  for (int i = 0; i < 2; i++) {
    TRY(DecoderCreate(s->handle, i ? GG_HYBRID : GG_GPU_HYBRID, &s->decoder[i]));
    TRY(DecoderStateCreate(s->handle, s->decoder[i], &s->state[i]));
  }
  return 0;
}

void gg_single_destroy(gg_single *s) {
  for (int i = 0; i < 2; i++) {
    DESTROY(JpegState, s->state[i]);
    DESTROY(Decoder, s->decoder[i]);
  }
  DESTROY(BufferDevice, s->device);
  DESTROY(BufferPinned, s->pinned);
  DESTROY(DecodeParams, s->params);
  DESTROY(JpegStream, s->parsed);
}

int gg_single_prepare(gg_single *s, gg_image image) {
  TRY(JpegStreamParse(s->handle, image.file, image.bytes, 0, 0, s->parsed));
  if (same_size(s->parsed, image)) return GG_NOT_SUPPORTED;
  TRY(DecodeParamsSetOutputFormat(s->params, format_of(image)));
  for (s->chosen = 0; s->chosen < 2; s->chosen++) {
    int refused;
    TRY(DecoderJpegSupported(s->decoder[s->chosen], s->parsed, s->params, &refused));
    if (refused) continue;
    TRY(StateAttachPinnedBuffer(s->state[s->chosen], s->pinned));
    TRY(StateAttachDeviceBuffer(s->state[s->chosen], s->device));
    return nv.DecodeJpegHost(s->handle, s->decoder[s->chosen], s->state[s->chosen], s->params, s->parsed);
  }
  return GG_NOT_SUPPORTED;
}

int gg_single_queue(gg_single *s, gg_image image, uintptr_t stream) {
  planes output = planes_of(image);
  TRY(DecodeJpegTransferToDevice(s->handle, s->decoder[s->chosen], s->state[s->chosen], s->parsed, stream));
  return nv.DecodeJpegDevice(s->handle, s->decoder[s->chosen], s->state[s->chosen], &output, stream);
}

int gg_encoder_create(gg_encoder *e, uintptr_t stream) {
  TRY(EncoderStateCreate(e->handle, &e->state, stream));
  TRY(EncoderParamsCreate(e->handle, &e->params, stream));
  return nv.EncoderParamsSetOptimizedHuffman(e->params, 0, stream);
}

void gg_encoder_destroy(gg_encoder *e) {
  DESTROY(EncoderParams, e->params);
  DESTROY(EncoderState, e->state);
}

int gg_encoder_queue(gg_encoder *e, gg_image image, int quality, uintptr_t stream) {
  if (e->quality != quality || e->channels != image.channels) {
    e->quality = 0;
    TRY(EncoderParamsSetQuality(e->params, quality, stream));
    TRY(EncoderParamsSetSamplingFactors(e->params, image.channels == 1 ? CSS_GREY : CSS_420, stream));
    e->quality = quality, e->channels = image.channels;
  }
  planes source = planes_of(image);
  if (image.channels == 1) return nv.EncodeYUV(e->handle, e->state, e->params, &source, CSS_GREY, image.width, image.height, stream);
  return nv.EncodeImage(e->handle, e->state, e->params, &source, RGB_INTERLEAVED, image.width, image.height, stream);
}

int gg_encoder_fetch(gg_encoder *e, uintptr_t file, size_t *bytes, uintptr_t stream) {
  return nv.EncodeRetrieveBitstream(e->handle, e->state, file, bytes, stream);
}
