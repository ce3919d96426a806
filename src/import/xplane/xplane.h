/* XPlane, the profile of TensorFlow and JAX. Field numbers are from tsl's xplane.proto.
 *
 * A file is planes (a host or a device), a plane is lines (a thread or a stream), and a line is
 * events. Any of them may be gigabytes, and a plane's names follow its events. So two cursors go
 * through the file: one reads a plane's tables, and then the other reads its events. */
#ifndef GT_IMPORT_XPLANE_XPLANE_H
#define GT_IMPORT_XPLANE_XPLANE_H

#include "import/io/protobuf_stream.h"
#include "import/xla.h"

/* clang-format off */
enum { GT_XSPACE_PLANE = 1, GT_XSPACE_ERROR = 2, GT_XSPACE_WARNING = 3, GT_XSPACE_HOST = 4 };
enum { GT_XPLANE_ID = 1, GT_XPLANE_NAME = 2, GT_XPLANE_LINE = 3, GT_XPLANE_EVENT_TYPE = 4,
       GT_XPLANE_STAT_TYPE = 5, GT_XPLANE_STAT = 6 };
enum { GT_XLINE_ID = 1, GT_XLINE_NAME = 2, GT_XLINE_START = 3, GT_XLINE_EVENT = 4,
       GT_XLINE_DISPLAY_NAME = 11 };
enum { GT_XSTAT_TYPE = 1, GT_XSTAT_DOUBLE = 2, GT_XSTAT_UINT = 3, GT_XSTAT_INT = 4,
       GT_XSTAT_TEXT = 5, GT_XSTAT_BYTES = 6, GT_XSTAT_REFERENCE = 7 };
/* clang-format on */

struct gt_xline {
	uint64_t id;
	int64_t start;
	gt_name name;
	gt_name display_name;
};

/* What the events of one name share. */
struct gt_xevent_type {
	gt_name name;
	gt_name display_name;
	gt_name packed_stats; /* Each is a length and a message. */
	struct gt_xla_stats stats;
};

/* Zeroed, with `import` set, is empty. */
struct gt_xplane {
	struct gt_import *import;
	gt_name name;
	uint64_t events;
	GT_ARRAY(struct gt_xline) lines;
	GT_ARRAY(struct gt_xevent_type) types;
	struct gt_map type_by_id; /* One more than the index. */
	struct gt_map stat_types; /* An enum gt_xla_stat above a name. */
	bool has_kernel_details;
	struct gt_buffer own_stats; /* Packed likewise. */
	struct gt_buffer scratch;
	struct gt_names packed;
};

struct gt_xstat {
	gt_name name;
	enum gt_xla_stat meaning;
	uint32_t form; /* The field that holds the value. */
	uint64_t number;
	struct gt_text text;
};

/* Reads all of a plane but its events. The stream says whether that went well. */
void gt_xplane_read_tables(struct gt_xplane *plane, struct gt_wire_stream *stream, uint64_t end);
void gt_xplane_finish(struct gt_xplane *plane);

/* Unless the caller wants `all`, the value of a statistic without a meaning is not read. */
struct gt_xstat gt_xplane_stat(const struct gt_xplane *plane, struct gt_text message, bool all);
/* Takes the next of some packed statistics. */
bool gt_xplane_next_stat(const struct gt_xplane *plane, struct gt_text *packed,
			 struct gt_xstat *stat);

#endif
