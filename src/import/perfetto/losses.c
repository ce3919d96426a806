/* What Perfetto's service says that it lost. A full buffer leaves no mark on any sequence. */
#include "import/perfetto/perfetto.h"

/* clang-format off */
enum { STATISTICS_BUFFER = 1, STATISTICS_FINAL_FLUSH = 15 };
enum { BUFFER_OVERWRITTEN = 3, BUFFER_PATCHES_FAILED = 6, BUFFER_VIOLATIONS = 9,
       BUFFER_DISCARDED = 18, BUFFER_WRITER_LOSS = 19, BUFFER_FIELDS };
enum { FINAL_FLUSH_FAILED = 2 };
/* clang-format on */

static void read_buffer(struct gt_import *import, struct gt_text buffer)
{
	struct gt_wire_field fields[BUFFER_FIELDS];

	gt_wire_fields(buffer, fields, BUFFER_FIELDS);
	if (fields[BUFFER_OVERWRITTEN].value)
		gt_import_damage(import, "Perfetto's buffer was full, so the earliest events are "
					 "missing; use a larger one");
	if (fields[BUFFER_DISCARDED].value)
		gt_import_damage(import, "Perfetto's buffer was full, so the latest events are "
					 "missing; use a larger one");
	if (fields[BUFFER_VIOLATIONS].value || fields[BUFFER_WRITER_LOSS].value ||
	    fields[BUFFER_PATCHES_FAILED].value)
		gt_import_damage(import, "a program lost packets on their way to Perfetto");
}

void gt_perfetto_statistics(struct gt_perfetto *perfetto, struct gt_text statistics)
{
	for (struct gt_wire_field field; gt_wire_field(&statistics, &field);) {
		if (field.number == STATISTICS_BUFFER)
			read_buffer(perfetto->import, field.bytes);
		else if (field.number == STATISTICS_FINAL_FLUSH &&
			 field.value == FINAL_FLUSH_FAILED)
			gt_import_damage(perfetto->import,
					 "a program did not hand Perfetto its last events in time");
	}
}
