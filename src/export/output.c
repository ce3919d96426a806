#include "export/output.h"

#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#define DRAIN_SIZE (256 << 10)
#define BLOCK_SIZE (64 << 10)
/* Traces are so repetitive that higher levels cost much time and save little. */
#define COMPRESSION_LEVEL 3
#define GZIP_WINDOW_BITS (15 + 16)

int gt_output_init(struct gt_output *output, int fd, const char *label,
		   enum gt_compression compression, struct gt_error *err)
{
	*output = (struct gt_output){.fd = fd, .label = label};
	if (compression == GT_COMPRESSION_GZIP) {
		output->gzip = calloc(1, sizeof(*output->gzip));
		if (!output->gzip || deflateInit2(output->gzip, COMPRESSION_LEVEL, Z_DEFLATED,
						  GZIP_WINDOW_BITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
			return gt_fail_memory(err);
	} else if (compression == GT_COMPRESSION_ZSTD) {
		output->zstd = ZSTD_createCCtx();
		if (!output->zstd)
			return gt_fail_memory(err);
		ZSTD_CCtx_setParameter(output->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
		ZSTD_CCtx_setParameter(output->zstd, ZSTD_c_checksumFlag, 1);
	}
	return 0;
}

static int write_bytes(struct gt_output *output, const void *bytes, size_t size,
		       struct gt_error *err)
{
	if (gt_write_all(output->fd, bytes, size) < 0)
		return gt_fail(err, "%s: cannot write: %s", output->label, strerror(errno));
	return 0;
}

static int write_gzip(struct gt_output *output, bool last, struct gt_error *err)
{
	z_stream *stream = output->gzip;
	unsigned char block[BLOCK_SIZE];

	stream->next_in = (unsigned char *)output->pending.data;
	stream->avail_in = (unsigned)output->pending.size;
	do {
		stream->next_out = block;
		stream->avail_out = sizeof(block);
		deflate(stream, last ? Z_FINISH : Z_NO_FLUSH);
		if (write_bytes(output, block, sizeof(block) - stream->avail_out, err) < 0)
			return -1;
	} while (!stream->avail_out);
	return 0;
}

static int write_zstd(struct gt_output *output, bool last, struct gt_error *err)
{
	ZSTD_inBuffer in = {output->pending.data, output->pending.size, 0};
	char block[BLOCK_SIZE];
	size_t held;

	do {
		ZSTD_outBuffer out = {block, sizeof(block), 0};

		held = ZSTD_compressStream2(output->zstd, &out, &in,
					    last ? ZSTD_e_end : ZSTD_e_continue);
		if (ZSTD_isError(held))
			return gt_fail(err, "%s: cannot compress: %s", output->label,
				       ZSTD_getErrorName(held));
		if (write_bytes(output, block, out.pos, err) < 0)
			return -1;
	} while (last ? held != 0 : in.pos < in.size);
	return 0;
}

static int write_pending(struct gt_output *output, bool last, struct gt_error *err)
{
	int status;

	if (output->pending.failed)
		return gt_fail_memory(err);
	if (output->gzip)
		status = write_gzip(output, last, err);
	else if (output->zstd)
		status = write_zstd(output, last, err);
	else
		status = write_bytes(output, output->pending.data, output->pending.size, err);
	output->pending.size = 0;
	return status;
}

int gt_output_drain(struct gt_output *output, struct gt_error *err)
{
	return output->pending.size < DRAIN_SIZE ? 0 : write_pending(output, false, err);
}

int gt_output_complete(struct gt_output *output, struct gt_error *err)
{
	return write_pending(output, true, err);
}

void gt_output_finish(struct gt_output *output)
{
	if (output->gzip)
		deflateEnd(output->gzip);
	free(output->gzip);
	ZSTD_freeCCtx(output->zstd);
	gt_buffer_finish(&output->pending);
	*output = (struct gt_output){0};
}
