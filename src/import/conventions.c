#include "import/conventions.h"

#include "import/io/decimal.h"

#include <ctype.h>

#define DEVICE GT_CATEGORY_ON_DEVICE

static const struct {
	const char *name;
	enum gt_event_kind kind;
	unsigned traits;
} known_categories[] = {
	/* PyTorch's, first as they are today and then as they were in 2021. */
	{"kernel", GT_EVENT_KERNEL, DEVICE},
	{"gpu_memcpy", GT_EVENT_COPY, DEVICE},
	{"gpu_memset", GT_EVENT_MEMSET, DEVICE},
	{"gpu_user_annotation", GT_EVENT_OTHER, DEVICE},
	{"cuda_sync", GT_EVENT_OTHER, DEVICE},
	{"cuda_event", GT_EVENT_OTHER, DEVICE},
	{"cuda_profiler_range", GT_EVENT_OTHER, DEVICE},
	{"mtia_ccp_events", GT_EVENT_OTHER, DEVICE},
	{"user_annotation", GT_EVENT_MARKER, 0},
	{"cpu_op", GT_EVENT_FUNCTION, 0},
	{"python_function", GT_EVENT_FUNCTION, 0},
	{"cpu_instant_event", GT_EVENT_OTHER, 0},
	{"overhead", GT_EVENT_OTHER, GT_CATEGORY_PROFILER},
	{"Trace", GT_EVENT_OTHER, GT_CATEGORY_PROFILER},
	{"ac2g", GT_EVENT_OTHER, GT_CATEGORY_LAUNCH_ARROW},
	{"async_cpu_to_gpu", GT_EVENT_OTHER, GT_CATEGORY_LAUNCH_ARROW},
	{"async_gpu", GT_EVENT_OTHER, GT_CATEGORY_LAUNCH_ARROW},
	{"Kernel", GT_EVENT_KERNEL, DEVICE},
	{"Memcpy", GT_EVENT_COPY, DEVICE},
	{"Memset", GT_EVENT_MEMSET, DEVICE},
	{"Runtime", GT_EVENT_CALL, 0},
	{"Operator", GT_EVENT_FUNCTION, 0},
	/* In the Perfetto files of rocprofv3, omnitrace and rocprofiler-systems. */
	{"kernel_dispatch", GT_EVENT_KERNEL, DEVICE},
	{"rocm_kernel_dispatch", GT_EVENT_KERNEL, DEVICE},
	{"memory_copy", GT_EVENT_COPY, DEVICE},
	{"rocm_memory_copy", GT_EVENT_COPY, DEVICE},
	{"marker_api", GT_EVENT_MARKER, 0},
	{"rocm_marker_api", GT_EVENT_MARKER, 0},
	/* gputape's own. */
	{"call", GT_EVENT_CALL, 0},
	{"marker", GT_EVENT_MARKER, 0},
	{"function", GT_EVENT_FUNCTION, 0},
	{"other", GT_EVENT_OTHER, 0},
};

void gt_conventions_finish(struct gt_conventions *conventions)
{
	gt_map_finish(&conventions->categories);
	gt_map_finish(&conventions->names);
	gt_buffer_finish(&conventions->text);
	gt_buffer_finish(&conventions->scratch);
}

static bool look_up(struct gt_text name, struct gt_category *category)
{
	for (size_t i = 0; i < GT_COUNT_OF(known_categories); i++) {
		if (gt_span_is(name, known_categories[i].name)) {
			category->kind = known_categories[i].kind;
			category->traits = known_categories[i].traits | GT_CATEGORY_KNOWN;
			return true;
		}
	}
	if (!gt_span_ends(name, "_runtime") && !gt_span_ends(name, "_driver") &&
	    !gt_span_ends(name, "_api"))
		return false;
	category->kind = GT_EVENT_CALL;
	category->traits = GT_CATEGORY_KNOWN;
	return true;
}

struct gt_category gt_conventions_category(struct gt_conventions *conventions, gt_name list)
{
	_Static_assert(sizeof(struct gt_category) == sizeof(uint64_t), "it is kept in a map");
	struct gt_import *import = conventions->import;
	struct gt_category category = {list, GT_EVENT_FUNCTION, 0};
	uint64_t *known = gt_map_find(&conventions->categories, list, 0);

	if (GT_LIKELY(known)) {
		memcpy(&category, known, sizeof(category));
		return category;
	}

	/* After the known one that leads a list comes the category that the event once had. */
	struct gt_text rest = gt_catalog_text(import->catalog, list);

	for (bool first = true; rest.size; first = false) {
		if (look_up(gt_span_split(&rest, ','), &category)) {
			category.name = first && rest.size ? gt_import_name(import, rest) : list;
			break;
		}
	}
	known = gt_map_put(&conventions->categories, list, 0);
	if (known)
		memcpy(known, &category, sizeof(category));
	return category;
}

static bool has_any(struct gt_text text, const char *const *parts)
{
	for (; *parts; parts++)
		if (gt_span_has(text, *parts))
			return true;
	return false;
}

/* LAUNCHES, WAITS and GRAPH, for a function of CUDA, HIP, HSA, OpenCL or NCCL. */
static uint16_t call_flags(struct gt_text name)
{
	static const char *const describing[] = {"Graph", "Get", "Config", "HostFunc", NULL};
	static const char *const moving[] = {"Memcpy", "Memset", "MemPrefetch", NULL};
	static const char *const launching[] = {"Launch",      "memory_async_copy", "clEnqueue",
						"cclAll",      "cclReduce",	    "cclBroadcast",
						"cclBcast",    "cclSend",	    "cclRecv",
						"cclGroupEnd", "hsa_memory_copy",   NULL};
	static const char *const waiting[] = {"Synchronize", "clFinish", "clWaitForEvents",
					      "hsa_signal_wait", NULL};

	if (gt_span_has(name, "GraphLaunch"))
		return GT_EVENT_LAUNCHES | GT_EVENT_GRAPH;
	if (has_any(name, describing))
		return 0;
	if (has_any(name, moving))
		return gt_span_has(name, "Memcpy") && !gt_span_has(name, "Async")
			       ? GT_EVENT_LAUNCHES | GT_EVENT_WAITS
			       : GT_EVENT_LAUNCHES;
	if (has_any(name, launching))
		return GT_EVENT_LAUNCHES;
	return has_any(name, waiting) ? GT_EVENT_WAITS : 0;
}

enum gt_direction gt_direction_in(struct gt_text text)
{
	static const char *const spellings[GT_DIRECTIONS][4] = {
		[GT_DIRECTION_HOST_TO_DEVICE] = {"htod", "h2d", "hosttodevice"},
		[GT_DIRECTION_DEVICE_TO_HOST] = {"dtoh", "d2h", "devicetohost"},
		[GT_DIRECTION_DEVICE_TO_DEVICE] = {"dtod", "d2d", "devicetodevice"},
		[GT_DIRECTION_HOST_TO_HOST] = {"htoh", "h2h", "hosttohost"},
		[GT_DIRECTION_PEER] = {"ptop", "p2p", "peer"},
	};
	char folded[96];
	size_t size = 0;

	for (size_t i = 0; i < text.size && size < sizeof(folded); i++)
		if (text.bytes[i] != '_' && text.bytes[i] != '-' && text.bytes[i] != ' ')
			folded[size++] = (char)tolower((unsigned char)text.bytes[i]);
	for (int direction = 1; direction < GT_DIRECTIONS; direction++)
		if (has_any((struct gt_text){folded, size}, spellings[direction]))
			return direction;
	return GT_DIRECTION_UNKNOWN;
}

void gt_conventions_apply_name(struct gt_conventions *conventions, struct gt_event *event)
{
	bool call = event->kind == GT_EVENT_CALL;

	if (!call && (event->kind != GT_EVENT_COPY || event->direction))
		return;

	uint64_t *known = gt_map_find(&conventions->names, event->name, call);
	uint64_t meaning = known ? *known : 0;

	if (!known) {
		struct gt_text name = gt_catalog_text(conventions->import->catalog, event->name);

		meaning = call ? call_flags(name) : gt_direction_in(name);
		gt_map_set(&conventions->names, event->name, call, meaning);
	}
	if (call)
		event->flags |= (uint16_t)meaning;
	else
		event->direction = (uint8_t)meaning;
}

static bool lift_dimensions(uint32_t field[3], struct gt_json_value value)
{
	struct gt_json items = gt_json_inside(value, GT_JSON_ARRAY);
	uint32_t sizes[3];
	int count = 0;

	for (struct gt_json_value item; gt_json_item(&items, &item); count++) {
		uint64_t size;

		if (count == 3 || !gt_decimal_unsigned(item.text, &size) || !size ||
		    size > UINT32_MAX)
			return false;
		sizes[count] = (uint32_t)size;
	}
	if (count == 3)
		memcpy(field, sizes, sizeof(sizes));
	return count == 3;
}

static bool lift_count(uint64_t *field, struct gt_json_value value)
{
	int64_t number;

	/* Through gt_decimal_scaled as well, because data frames write 4096 back as 4096.0. */
	if (gt_decimal_unsigned(value.text, field))
		return true;
	*field = gt_decimal_scaled(value.text, 0, &number) && number > 0 ? (uint64_t)number : 0;
	return *field;
}

static bool lift_device_arg(struct gt_event *event, struct gt_text key, struct gt_json_value value)
{
	int64_t number;

	if (gt_span_is(key, "device")) {
		number = gt_json_integer(value, INT64_MIN);
		event->device = number == (int32_t)number ? (int32_t)number : event->device;
		return number == event->device;
	}
	if (gt_span_is(key, "stream")) {
		number = gt_json_integer(value, INT64_MIN);
		event->stream = number != INT64_MIN ? number : event->stream;
		return number == event->stream;
	}
	if (gt_span_is(key, "bytes"))
		return gt_event_is_gpu_work(event) && lift_count(&event->bytes, value);
	if (gt_span_is(key, "grid"))
		return event->kind == GT_EVENT_KERNEL && lift_dimensions(event->grid, value);
	if (gt_span_is(key, "block"))
		return event->kind == GT_EVENT_KERNEL && lift_dimensions(event->block, value);
	if (gt_span_is(key, "graph id") && gt_json_integer(value, 0))
		event->flags |= GT_EVENT_GRAPH;
	if (event->kind != GT_EVENT_COPY || !gt_span_is(key, "direction"))
		return false;
	event->direction = gt_direction_in(value.text);
	return event->direction;
}

bool gt_conventions_may_lift(struct gt_text key)
{
	return gt_span_is(key, "correlation") || gt_span_is(key, "device") ||
	       gt_span_is(key, "stream") || gt_span_is(key, "bytes") ||
	       gt_span_is(key, "graph id") || gt_span_is(key, "direction");
}

bool gt_conventions_lift(struct gt_event *event, struct gt_text key, struct gt_json_value value)
{
	/* Of other events, such as a sync on a stream, the correlation stays an argument. */
	if (gt_span_is(key, "correlation"))
		return (event->kind == GT_EVENT_CALL || gt_event_is_gpu_work(event)) &&
		       lift_count(&event->correlation, value);
	return event->flags & GT_EVENT_ON_DEVICE && lift_device_arg(event, key, value);
}

void gt_conventions_json_arg(struct gt_conventions *conventions, gt_name key,
			     struct gt_json_value value)
{
	struct gt_arg arg = {key, GT_ARG_TEXT, .text = value.text};
	struct gt_buffer *strict = &conventions->text;
	int64_t integer;
	uint64_t wide;

	strict->size = 0;
	if (gt_json_is_string(value))
		arg.text = gt_json_text(value, strict);
	else if (value.type == GT_JSON_WORD && gt_decimal_integer(value.text, &integer))
		arg = (struct gt_arg){key, GT_ARG_INT, .integer = integer};
	else if (value.type == GT_JSON_WORD && gt_decimal_unsigned(value.text, &wide))
		arg = (struct gt_arg){key, GT_ARG_UINT, .unsigned_integer = wide};
	else if (value.type == GT_JSON_WORD)
		arg.type = gt_json_is_strict_word(value.text) ? GT_ARG_JSON : GT_ARG_TEXT;
	else if (gt_json_write_strict(value, strict, &conventions->scratch))
		arg = (struct gt_arg){key, GT_ARG_JSON, .text = {strict->data, strict->size}};
	conventions->import->catalog->failed |= strict->failed || conventions->scratch.failed;
	gt_import_arg(conventions->import, arg);
}

void gt_set_grid_from_work_items(struct gt_event *event, int axis, int64_t work_items,
				 int64_t block)
{
	if (work_items <= 0 || block <= 0 || block > UINT32_MAX)
		return;
	event->block[axis] = (uint32_t)block;
	event->grid[axis] = (uint32_t)GT_MIN((work_items - 1) / block + 1, UINT32_MAX);
}
