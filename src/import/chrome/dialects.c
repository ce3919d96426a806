#include "import/chrome/chrome.h"
#include "import/io/decimal.h"

/* TensorFlow 1 and rocprof number the rows of each lane from 0; these keep their streams apart. */
#define COPY_STREAMS 10000
#define REPEAT_STREAMS 100000

bool gt_chrome_may_have_roles(struct gt_text head)
{
	static const char *const signs[] = {
		"\"kernel_details\"", "\"correlation_id\"", "\"hlo_op\"", "/host:CPU", "\"Op\"",
		"\"BeginNs\""};

	if (gt_span_has(head, "\"owner_pid\"") || gt_span_has(head, "\"schemaVersion\""))
		return false;
	for (size_t i = 0; i < GT_COUNT_OF(signs); i++)
		if (gt_span_has(head, signs[i]))
			return true;
	return false;
}

static enum gt_lane_role role_of(struct gt_text name)
{
	if (gt_span_starts(name, "/") &&
	    (gt_span_ends(name, " Compute") || gt_span_ends(name, " Tensors"))) {
		if (gt_span_ends(name, "/stream:all Compute"))
			return GT_LANE_TF1_KERNELS;
		if (gt_span_ends(name, "/memcpy Compute"))
			return GT_LANE_TF1_COPIES;
		return gt_span_has(name, "/stream:") && gt_span_ends(name, " Compute")
			       ? GT_LANE_TF1_REPEATS
			       : GT_LANE_TF1_OPS;
	}
	if (gt_span_has(name, "/device:GPU:"))
		return GT_LANE_XLA_DEVICE;
	if (gt_span_has(name, "/host:CPU"))
		return GT_LANE_XLA_HOST;
	if (gt_span_ends(name, "CPU HIP API") || gt_span_ends(name, "CPU HSA API"))
		return GT_LANE_ROCPROF_CALLS;
	if (gt_span_ends(name, "Markers and Ranges"))
		return GT_LANE_ROCPROF_MARKERS;

	/* Some releases put a number and a space in front, to order the lanes. */
	while (name.size && strchr("0123456789 ", name.bytes[0]))
		name = gt_span_after(name, 1);

	int64_t device;

	if (gt_span_starts(name, "GPU") && gt_decimal_integer(gt_span_after(name, 3), &device))
		return GT_LANE_ROCPROF_DEVICE;
	return gt_span_is(name, "COPY") ? GT_LANE_ROCPROF_COPIES : GT_LANE_PLAIN;
}

void gt_chrome_find_role(struct gt_lane *lane, struct gt_text name)
{
	lane->role = role_of(name);
	if (lane->role)
		lane->device = (int32_t)(gt_decimal_leading(gt_span_past(name, "GPU:")) |
					 gt_decimal_leading(gt_span_past(name, "gpu:")) |
					 gt_decimal_leading(gt_span_past(name, "GPU")));
}

static void put_on_device(struct gt_event *event, enum gt_event_kind kind, uint64_t stream)
{
	event->kind = kind;
	event->flags |= GT_EVENT_ON_DEVICE;
	event->stream = (int64_t)stream;
}

static enum gt_event_kind work_named(struct gt_text name)
{
	if (gt_span_starts(name, "Memcpy") || gt_span_starts(name, "MEMCPY") ||
	    (gt_span_starts(name, "Copy") && gt_direction_in(name)))
		return GT_EVENT_COPY;
	if (gt_span_starts(name, "Memset") || gt_span_is(name, "FillBuffer"))
		return GT_EVENT_MEMSET;
	return gt_span_is(name, "<barrier packet>") || gt_span_is(name, "Marker") ? GT_EVENT_OTHER
										  : GT_EVENT_KERNEL;
}

/* "grid:4,1,1 block:128,1,1" */
static void read_dimensions(uint32_t sizes[3], struct gt_text details, const char *key)
{
	struct gt_text rest = gt_span_past(details, key);

	for (int axis = 0; axis < 3; axis++)
		sizes[axis] = (uint32_t)gt_decimal_leading(gt_span_split(&rest, ','));
}

static void apply_xla_device(const struct gt_row *row, struct gt_text name,
			     struct gt_json_value args, struct gt_event *event)
{
	struct gt_text kernel = gt_json_get(args, "kernel_details").text;
	struct gt_text transfer = gt_json_get(args, "memcpy_details").text;
	enum gt_event_kind kind = transfer.size ? GT_EVENT_COPY : work_named(name);

	put_on_device(event, row->holds_work ? kind : GT_EVENT_OTHER, (uint64_t)row->tid);
	if (!row->holds_work)
		return;
	if (!transfer.size)
		transfer = gt_json_get(args, "memset_details").text;
	event->correlation = (uint64_t)gt_json_integer(gt_json_get(args, "correlation_id"), 0);
	event->bytes = (uint64_t)(gt_decimal_leading(gt_span_past(transfer, "size:")) |
				  gt_decimal_leading(gt_span_past(transfer, "num_bytes:")));
	read_dimensions(event->grid, kernel, "grid:");
	read_dimensions(event->block, kernel, "block:");
	if (gt_json_integer(gt_json_get(args, "cuda_graph_id"), 0))
		event->flags |= GT_EVENT_GRAPH;
}

static void apply_xla_host(struct gt_json_value args, struct gt_event *event)
{
	event->correlation = (uint64_t)gt_json_integer(gt_json_get(args, "correlation_id"), 0);
	if (event->correlation) {
		/* It bears the name of the kernel that it launches. */
		event->kind = GT_EVENT_CALL;
		event->flags |= GT_EVENT_LAUNCHES;
	} else if (gt_json_get(args, "step_num").type) {
		event->kind = GT_EVENT_MARKER;
	}
}

/* Its times are whole microseconds, and the exact ones are among the arguments. */
static void apply_rocprof_times(struct gt_json_value args, struct gt_event *event)
{
	int64_t begin = gt_json_integer(gt_json_get(args, "BeginNs"), -1);
	int64_t end = gt_json_integer(gt_json_get(args, "EndNs"), -1);

	if (begin < 0 || end < 0)
		return;
	event->duration = end - begin;
	if (begin / 1000 == event->start / 1000)
		event->start = begin;
}

void gt_chrome_apply_role(struct gt_chrome *chrome, const struct gt_row *row,
			  const struct gt_chrome_record *record, struct gt_event *event)
{
	const struct gt_lane *lane = &chrome->lanes.items[row->lane];
	struct gt_json_value args = gt_chrome_field(record, GT_CHROME_ARGS);
	struct gt_text name = gt_catalog_text(chrome->import->catalog, event->name);
	uint64_t tid = (uint64_t)row->tid;
	enum gt_event_kind work = work_named(name);

	switch (lane->role) {
	case GT_LANE_XLA_HOST:
		apply_xla_host(args, event);
		break;
	case GT_LANE_XLA_DEVICE:
		apply_xla_device(row, name, args, event);
		break;
	case GT_LANE_TF1_KERNELS:
		put_on_device(event, work == GT_EVENT_COPY ? GT_EVENT_OTHER : work, tid);
		break;
	case GT_LANE_TF1_COPIES:
		put_on_device(event, GT_EVENT_COPY, COPY_STREAMS + tid);
		break;
	case GT_LANE_TF1_REPEATS:
		put_on_device(event, GT_EVENT_OTHER,
			      REPEAT_STREAMS + (uint64_t)(row - chrome->rows.items));
		break;
	case GT_LANE_ROCPROF_CALLS:
		event->kind = GT_EVENT_CALL;
		break;
	case GT_LANE_ROCPROF_MARKERS:
		event->kind = GT_EVENT_MARKER;
		break;
	case GT_LANE_ROCPROF_COPIES:
		put_on_device(event, work == GT_EVENT_KERNEL ? GT_EVENT_COPY : work,
			      COPY_STREAMS + tid);
		break;
	case GT_LANE_ROCPROF_DEVICE:
		put_on_device(event, work, tid);
		break;
	case GT_LANE_PLAIN:
	case GT_LANE_TF1_OPS:
		break;
	}
	if (lane->role >= GT_LANE_ROCPROF_CALLS)
		apply_rocprof_times(args, event);
	if (event->flags & GT_EVENT_ON_DEVICE)
		event->device = lane->device;
}
