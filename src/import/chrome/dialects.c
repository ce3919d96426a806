/* The writers that tell what an event is by the name of its pid, or in ways of their own. */
#include "import/chrome/chrome.h"
#include "import/io/decimal.h"

/* Some writers number the rows of each group from 0; these keep their streams apart. */
#define COPY_STREAMS 10000
#define COLLECTIVE_STREAMS 20000
#define REPEAT_STREAMS 100000

static const struct {
	const char *pattern;
	enum gt_pid_role role;
} groups[] = {
#define GT_PID_NAME(pattern, role) {pattern, GT_PID_##role},
#include "import/producers.def"
};

enum sign {
	HAS_ROLES = 1 << 0,
	HAS_NO_ROLES = 1 << 1,
	/* torch_npu begins with PyTorch's operators, but writes times as text. */
	HAS_OPERATORS = 1 << 2,
	HAS_TEXT_TIMES = 1 << 3,
};

static unsigned sign_at(struct gt_text rest)
{
	if (gt_span_starts(rest, "owner_pid\"") || gt_span_starts(rest, "schemaVersion\""))
		return HAS_NO_ROLES;
	if (gt_span_starts(rest, "kernel_details\"") || gt_span_starts(rest, "correlation_id\"") ||
	    gt_span_starts(rest, "hlo_op\"") || gt_span_starts(rest, "host:CPU") ||
	    gt_span_starts(rest, "device:TPU:") || gt_span_starts(rest, "Op\"") ||
	    gt_span_starts(rest, "BeginNs\"") || gt_span_starts(rest, "Task Type\"") ||
	    gt_span_starts(rest, "connection_id\"") || gt_span_starts(rest, "Ascend Hardware"))
		return HAS_ROLES;
	return gt_span_starts(rest, "cpu_op\"")	  ? HAS_OPERATORS
	       : gt_span_starts(rest, "ts\": \"") ? HAS_TEXT_TIMES
						  : 0;
}

bool gt_chrome_may_have_roles(struct gt_text head)
{
	unsigned signs = 0;

	/* Each sign is a word after a quote or a slash. */
	for (size_t block = 0; block < head.size && !(signs & HAS_NO_ROLES); block += 16) {
		const char *at = head.bytes + block;
		uint32_t starts = gt_json_match(at, '"', 0) | gt_json_match(at, '/', 0);

		starts &= ~(gt_json_match(at + 1, ':', 0) | gt_json_match(at + 1, ',', 0));
		for (; starts; starts &= starts - 1)
			signs |= sign_at(gt_span_after(head, block + __builtin_ctz(starts) + 1));
	}
	return !(signs & HAS_NO_ROLES) &&
	       (signs & HAS_ROLES || signs == (HAS_OPERATORS | HAS_TEXT_TIMES));
}

static bool is_ascend_companion(enum gt_pid_role role)
{
	return role == GT_PID_ASCEND_COLLECTIVES || role == GT_PID_ASCEND_SUMMARY;
}

static void find_role(struct gt_chrome *chrome, struct gt_chrome_row_group *group)
{
	struct gt_text name = gt_catalog_text(chrome->import->catalog, group->name);
	size_t i = 0;

	while (i < GT_COUNT_OF(groups) && !gt_span_matches(name, groups[i].pattern))
		i++;
	/* Anyone may call a group "Communication". */
	if (i == GT_COUNT_OF(groups) ||
	    (is_ascend_companion(groups[i].role) && !chrome->groups_in_role[GT_PID_ASCEND_TASKS]))
		return;
	group->role = groups[i].role;

	uint32_t earlier = chrome->groups_in_role[group->role]++;

	if (group->role == GT_PID_XLA_DEVICE)
		group->xla = gt_xla_device_named(name);
	else if (group->role == GT_PID_ASCEND_TASKS || is_ascend_companion(group->role))
		group->device = group->has_device_label ? group->device : (int32_t)earlier;
	else
		group->device = (int32_t)(gt_decimal_leading(gt_span_past(name, "GPU:")) |
					  gt_decimal_leading(gt_span_past(name, "gpu:")) |
					  gt_decimal_leading(gt_span_past(name, "GPU")));
}

void gt_chrome_find_role(struct gt_chrome *chrome, struct gt_chrome_row_group *group)
{
	find_role(chrome, group);
	if (group->role != GT_PID_ASCEND_TASKS || chrome->groups_in_role[group->role] > 1)
		return;
	for (size_t i = 0; i < chrome->groups.count; i++)
		if (!chrome->groups.items[i].role && !chrome->groups.items[i].used)
			find_role(chrome, &chrome->groups.items[i]);
}

static void put_on_device(const struct gt_chrome_row_group *group, struct gt_event *event,
			  enum gt_event_kind kind, uint64_t stream)
{
	event->kind = kind;
	event->flags |= GT_EVENT_ON_DEVICE;
	event->device = group->device;
	event->stream = (int64_t)stream;
}

static struct gt_xla_stats xla_stats(struct gt_json_value args)
{
	struct gt_json json = gt_json_inside(args, GT_JSON_OBJECT);
	struct gt_xla_stats stats = {0};

	for (struct gt_json_member arg; gt_json_member(&json, &arg);) {
		enum gt_xla_stat stat = gt_xla_stat_named(arg.key.text);

		if (stat)
			gt_xla_add_stat(&stats, stat, (uint64_t)gt_json_integer(arg.value, 0),
					arg.value.text);
	}
	return stats;
}

static uint64_t ascend_connection(struct gt_json_value args)
{
	/* They count from 0, and a task that has none has -1. */
	return (uint64_t)gt_json_integer(gt_json_get(args, "connection_id"), -1) + 1;
}

static enum gt_event_kind ascend_task(struct gt_chrome *chrome, struct gt_text name,
				      struct gt_json_value args)
{
	static const char *const computing[] = {"AI_*",	 "MIX_*", "KERNEL_*",
						"FFTS*", "DSA*",  "DVPP"};
	struct gt_text type = gt_json_get(args, "Task Type").text;

	if (gt_span_starts(name, "hcom_") || gt_span_is(type, "HCCL") ||
	    gt_span_is(type, "COMMUNICATION"))
		return chrome->groups_in_role[GT_PID_ASCEND_COLLECTIVES] ? GT_EVENT_OTHER
									 : GT_EVENT_KERNEL;
	if (gt_span_starts(type, "MEMCPY") || gt_span_starts(name, "MEMCPY"))
		return GT_EVENT_COPY;
	for (size_t i = 0; i < GT_COUNT_OF(computing); i++)
		if (gt_span_matches(type, computing[i]))
			return GT_EVENT_KERNEL;
	return GT_EVENT_OTHER;
}

static void apply_ascend(struct gt_chrome *chrome, const struct gt_chrome_row *row,
			 struct gt_json_value args, struct gt_event *event)
{
	const struct gt_chrome_row_group *group = &chrome->groups.items[row->group];
	struct gt_text name = gt_catalog_text(chrome->import->catalog, event->name);
	uint64_t tid = (uint64_t)row->tid;

	if (group->role == GT_PID_ASCEND_CALLS) {
		event->kind = GT_EVENT_CALL;
		event->flags |= gt_span_is(name, "Node@launch") ? GT_EVENT_LAUNCHES : 0;
	} else if (group->role == GT_PID_ASCEND_TASKS) {
		put_on_device(group, event, ascend_task(chrome, name, args), tid);
	} else if (group->role == GT_PID_ASCEND_COLLECTIVES) {
		/* Its other rows are the transfers and waits inside each collective. */
		put_on_device(group, event,
			      gt_span_starts(name, "hcom_") ? GT_EVENT_KERNEL : GT_EVENT_OTHER,
			      COLLECTIVE_STREAMS + tid);
	} else {
		put_on_device(group, event, GT_EVENT_OTHER, REPEAT_STREAMS + tid);
	}
	if (gt_event_is_gpu_work(event) || event->flags & GT_EVENT_LAUNCHES)
		event->correlation = ascend_connection(args);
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

void gt_chrome_apply_role(struct gt_chrome *chrome, const struct gt_chrome_row *row,
			  const struct gt_chrome_record *record, struct gt_event *event)
{
	const struct gt_chrome_row_group *group = &chrome->groups.items[row->group];
	struct gt_conventions *conventions = &chrome->conventions;
	struct gt_json_value args = gt_chrome_field(record, GT_CHROME_ARGS);
	uint64_t tid = (uint64_t)row->tid;
	struct gt_xla_stats stats;
	enum gt_event_kind work;

	switch (group->role) {
	case GT_PID_XLA_HOST:
	case GT_PID_XLA_DEVICE:
		chrome->xla_events++;
		stats = xla_stats(args);
		if (group->role == GT_PID_XLA_HOST)
			gt_xla_host_event(conventions, &stats, event);
		else
			gt_xla_device_event(conventions, &stats, &group->xla, row->xla, row->tid,
					    event);
		break;
	case GT_PID_TF1_KERNELS:
		work = gt_conventions_work(conventions, event->name);
		put_on_device(group, event, work == GT_EVENT_COPY ? GT_EVENT_OTHER : work, tid);
		break;
	case GT_PID_TF1_COPIES:
		put_on_device(group, event, GT_EVENT_COPY, COPY_STREAMS + tid);
		break;
	case GT_PID_TF1_REPEATS:
		put_on_device(group, event, GT_EVENT_OTHER,
			      REPEAT_STREAMS + (uint64_t)(row - chrome->rows.items));
		break;
	case GT_PID_ASCEND_CALLS:
	case GT_PID_ASCEND_TASKS:
	case GT_PID_ASCEND_COLLECTIVES:
	case GT_PID_ASCEND_SUMMARY:
		apply_ascend(chrome, row, args, event);
		break;
	case GT_PID_ROCPROF_CALLS:
		event->kind = GT_EVENT_CALL;
		break;
	case GT_PID_ROCPROF_MARKERS:
		event->kind = GT_EVENT_MARKER;
		break;
	case GT_PID_ROCPROF_COPIES:
		work = gt_conventions_work(conventions, event->name);
		put_on_device(group, event, work == GT_EVENT_KERNEL ? GT_EVENT_COPY : work,
			      COPY_STREAMS + tid);
		event->device =
			(int32_t)gt_json_integer(gt_json_get(args, "dev-id"), group->device);
		break;
	case GT_PID_ROCPROF_DEVICE:
		put_on_device(group, event, gt_conventions_work(conventions, event->name), tid);
		break;
	case GT_PID_PLAIN:
	case GT_PID_TF1_OPS:
	case GT_PID_ROLES:
		break;
	}
	if (group->role >= GT_PID_ROCPROF_CALLS)
		apply_rocprof_times(args, event);
}

/* Paddle ends every name with the event's own length: "matmul[0.125 ms]". */
static gt_name without_length(struct gt_import *import, gt_name name)
{
	struct gt_text text = gt_catalog_text(import->catalog, name);
	const char *bracket = memrchr(text.bytes, '[', text.size);

	if (!bracket ||
	    !gt_span_matches(gt_span_between(bracket, text.bytes + text.size), "[#.# *s]"))
		return name;
	return gt_import_name(import, gt_span_between(text.bytes, bracket));
}

static void apply_gaudi(struct gt_json_value args, unsigned traits, struct gt_event *event)
{
	bool on_device = event->flags & GT_EVENT_ON_DEVICE;

	/* In PyTorch, Synapse's calls share their categories with the hardware's events. */
	if ((traits & GT_CATEGORY_GAUDI || event->kind == GT_EVENT_COPY) && on_device &&
	    !gt_json_get(args, "HW event name").type) {
		event->kind = GT_EVENT_CALL;
		event->flags &= ~GT_EVENT_ON_DEVICE;
		event->stream = event->device = 0;
	}
}

void gt_chrome_apply_writer(struct gt_chrome *chrome, const struct gt_chrome_row *row,
			    const struct gt_chrome_record *record, unsigned traits,
			    struct gt_event *event)
{
	struct gt_chrome_row_group *group = &chrome->groups.items[row->group];
	struct gt_json_value args = gt_chrome_field(record, GT_CHROME_ARGS);

	chrome->onnx_events += !!(traits & GT_CATEGORY_ONNX_HOST);
	if (chrome->writer == GT_WRITER_PADDLE)
		event->name = without_length(chrome->import, event->name);
	if (traits & GT_CATEGORY_BY_NAME)
		event->kind = gt_conventions_work(&chrome->conventions, event->name);
	if (traits & GT_CATEGORY_PID_IS_DEVICE) {
		if (!group->is_device)
			group->device = (int32_t)chrome->unnumbered_devices++;
		event->device = group->device;
	}
	if (traits & GT_CATEGORY_GAUDI && !chrome->writer)
		chrome->writer = GT_WRITER_GAUDI_PYTORCH;
	if (chrome->writer == GT_WRITER_GAUDI_PYTORCH)
		apply_gaudi(args, traits, event);

	/* In Gaudi's own files, a recipe is a compiled graph. */
	if (chrome->writer == GT_WRITER_GAUDI && !(event->flags & GT_EVENT_ON_DEVICE) &&
	    gt_json_get(args, "recipeName").type) {
		event->kind = GT_EVENT_CALL;
		event->flags |= GT_EVENT_LAUNCHES | GT_EVENT_GRAPH;
	}
}
