/* Where an export's bytes go: a file, compressed or not. */
#ifndef GT_EXPORT_OUTPUT_H
#define GT_EXPORT_OUTPUT_H

#include "base/buffer.h"

enum gt_compression {
	GT_COMPRESSION_NONE,
	GT_COMPRESSION_GZIP,
	GT_COMPRESSION_ZSTD,
};

/* Writers append to `pending` and call gt_output_drain between records. */
struct gt_output {
	struct gt_buffer pending;
	int fd;
	const char *label;
	struct z_stream_s *gzip;
	struct ZSTD_CCtx_s *zstd;
};

/* Borrows `fd`, and `label` for messages. Call gt_output_finish even after a failure. */
int gt_output_init(struct gt_output *output, int fd, const char *label,
		   enum gt_compression compression, struct gt_error *err);
/* Writes what is pending once that is worth a system call. */
int gt_output_drain(struct gt_output *output, struct gt_error *err);
/* Writes the rest and ends the compressed stream. */
int gt_output_complete(struct gt_output *output, struct gt_error *err);
void gt_output_finish(struct gt_output *output);

#endif
