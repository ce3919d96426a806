/* Keeps the events of other tools' files as they are parsed, so that later reads need not parse. */
#ifndef GT_IMPORT_SPOOL_H
#define GT_IMPORT_SPOOL_H

#include "import/trace_file.h"
#include "stream/sorter.h"

/* Zeroed, with `query` set, is empty. The files must be read in the same order each time. */
struct gt_spool {
	struct gt_query query; /* The details that are kept. */
	struct gt_sorter *records;
	bool filled;
};

/* As gt_trace_file_read. */
int gt_spool_read(struct gt_spool *spool, const struct gt_trace_file *trace,
		  const struct gt_import *request);
/* After the last file, or a failure, which empties it. */
void gt_spool_end_pass(struct gt_spool *spool, bool failed);

#endif
