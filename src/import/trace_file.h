/* One file or tape among the inputs: finds its format, and reads it as often as asked. */
#ifndef GT_IMPORT_TRACE_FILE_H
#define GT_IMPORT_TRACE_FILE_H

#include "import/format.h"

struct gt_trace_file {
	const char *path;
	const char *label;
	uint32_t file;
	uint32_t scope;
	bool in_folder;
	bool kernels_elsewhere;
	bool incomplete; /* Something beside it, which a warning names, could not be read. */
	bool is_empty;
	/* A copy of a pipe, or of unpacked content; or -1. Other files are open only while they
	 * are read, so that a thousand ranks need no thousand descriptors. */
	int copy;
	const struct gt_format *format;
	struct gt_source *tape; /* In place of a format. */
};

/* Fill in the fields up to `in_folder` first. Returns 1; or, with err filled, 0 when it is empty or
 * no trace, and -1. Close it in each case. */
int gt_trace_file_open(struct gt_trace_file *trace, struct gt_catalog *catalog,
		       struct gt_error *err);
/* `request` has the catalog, the query, the callback and err. */
int gt_trace_file_read(const struct gt_trace_file *trace, const struct gt_import *request);
void gt_trace_file_close(struct gt_trace_file *trace);

#endif
