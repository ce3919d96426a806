#include "import/io/bytes.h"

#include <stdbool.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define GZIP_OR_ZLIB (MAX_WBITS + 32)
#define GZIP_FIRST_BYTE 0x1f

struct decoder {
	struct gt_bytes bytes;
	struct gt_bytes *inner;
	/* Decodes some of the input, and returns how many bytes it wrote, or -1. */
	ssize_t (*step)(struct decoder *decoder, char *into, size_t size, struct gt_error *err);
	z_stream zlib;
	ZSTD_DStream *zstd;
	bool between_members;
	bool ended;
	size_t used;
	size_t held;
	char input[1 << 16];
};

static ssize_t end_with(struct decoder *decoder, const char *damage, size_t wrote)
{
	decoder->ended = true;
	decoder->bytes.damage = damage;
	return (ssize_t)wrote;
}

static ssize_t step_zlib(struct decoder *decoder, char *into, size_t size, struct gt_error *err)
{
	z_stream *zlib = &decoder->zlib;

	if (decoder->between_members) {
		/* Tape drives and some uploaders pad a file with zeros. */
		while (decoder->used < decoder->held && !decoder->input[decoder->used])
			decoder->used++;
		if (decoder->used == decoder->held)
			return 0;
		if (decoder->input[decoder->used] != GZIP_FIRST_BYTE)
			return end_with(decoder, "other bytes follow the gzip data", 0);
		inflateReset(zlib);
	}
	zlib->next_in = (Bytef *)decoder->input + decoder->used;
	zlib->avail_in = (uInt)(decoder->held - decoder->used);
	zlib->next_out = (Bytef *)into;
	zlib->avail_out = (uInt)GT_MIN(size, INT32_MAX);

	int status = inflate(zlib, Z_NO_FLUSH);
	size_t wrote = (size_t)((char *)zlib->next_out - into);

	decoder->used = decoder->held - zlib->avail_in;
	decoder->between_members = status == Z_STREAM_END;
	if (status == Z_MEM_ERROR)
		return gt_fail_memory(err);
	if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
		return end_with(decoder, "the gzip data is damaged", wrote);
	return (ssize_t)wrote;
}

static ssize_t step_zstd(struct decoder *decoder, char *into, size_t size, struct gt_error *err)
{
	ZSTD_inBuffer in = {decoder->input, decoder->held, decoder->used};
	ZSTD_outBuffer out = {into, size, 0};

	if (decoder->between_members && decoder->used == decoder->held)
		return 0;
	size_t status = ZSTD_decompressStream(decoder->zstd, &out, &in);

	decoder->used = in.pos;
	decoder->between_members = !status;
	if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
		return gt_fail(err, "its zstd window is past the limit of 128 MiB; unpack it first "
				    "with 'zstd -d --long=31'");
	if (ZSTD_isError(status))
		return end_with(decoder, "the zstd data is damaged", out.pos);
	return (ssize_t)out.pos;
}

static ssize_t read_decoded(struct gt_bytes *bytes, char *into, size_t size, struct gt_error *err)
{
	struct decoder *decoder = (struct decoder *)bytes;
	struct gt_bytes *inner = decoder->inner;

	while (!decoder->ended) {
		ssize_t got = decoder->step(decoder, into, size, err);

		if (got)
			return got;
		if (decoder->ended || decoder->used < decoder->held)
			continue;
		got = inner->read(inner, decoder->input, sizeof(decoder->input), err);
		if (got < 0)
			return -1;
		decoder->used = 0;
		decoder->held = (size_t)got;
		if (!got)
			end_with(decoder,
				 decoder->between_members ? inner->damage
							  : "the compressed data is cut off",
				 0);
	}
	return 0;
}

static void destroy_decoder(struct gt_bytes *bytes)
{
	struct decoder *decoder = (struct decoder *)bytes;

	inflateEnd(&decoder->zlib);
	ZSTD_freeDStream(decoder->zstd);
	gt_bytes_destroy(decoder->inner);
	free(decoder);
}

/* `zlib_format` is 0 for zstd. */
static struct gt_bytes *create_decoder(struct gt_bytes *inner, int zlib_format)
{
	struct decoder *decoder = inner ? calloc(1, sizeof(*decoder)) : NULL;

	if (!decoder) {
		gt_bytes_destroy(inner);
		return NULL;
	}
	decoder->bytes = (struct gt_bytes){read_decoded, destroy_decoder, NULL};
	decoder->inner = inner;
	decoder->step = zlib_format ? step_zlib : step_zstd;
	if (!zlib_format)
		decoder->zstd = ZSTD_createDStream();
	if (zlib_format ? inflateInit2(&decoder->zlib, zlib_format) != Z_OK : !decoder->zstd) {
		destroy_decoder(&decoder->bytes);
		return NULL;
	}
	return &decoder->bytes;
}

struct gt_bytes *gt_bytes_gunzip(struct gt_bytes *inner)
{
	return create_decoder(inner, GZIP_OR_ZLIB);
}

struct gt_bytes *gt_bytes_unzstd(struct gt_bytes *inner)
{
	return create_decoder(inner, 0);
}
