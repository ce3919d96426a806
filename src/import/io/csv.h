/* Reads CSV a record at a time. */
#ifndef GT_IMPORT_IO_CSV_H
#define GT_IMPORT_IO_CSV_H

#include "import/io/window.h"

#define GT_CSV_MOST_FIELDS 1024

/* Zeroed, with `in` set, is at the first record. */
struct gt_csv {
	struct gt_window *in;
	char separator; /* A comma, or what a spreadsheet used in the first line. */
	uint64_t line;
	bool unterminated; /* The record ends the file without a newline. */
	size_t count;
	struct gt_text fields[GT_CSV_MOST_FIELDS]; /* Any more are left out. */
	struct gt_buffer text;
};

/* Returns 1 with the next record that is not blank, 0 at the end, or -1. */
int gt_csv_next(struct gt_csv *csv, struct gt_error *err);
void gt_csv_finish(struct gt_csv *csv);

#endif
