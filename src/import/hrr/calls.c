#include "import/hrr/calls.h"

#include "import/io/span.h"

#define SNAPSHOT_SIZE 41
#define INLINE_NODES 16

static const struct hrr_layout {
	enum gt_hrr_action action;
	unsigned parameter;
	const char *fields;
} layouts[GT_HRR_UNKNOWN + 1] = {
#define CALL(api, action, fields, parameter) [GT_HRR_##api] = {GT_HRR_##action, parameter, fields},
#include "import/hrr/layouts.def"
#undef CALL
};

/* Past its end it gives zeros, and remembers that. */
struct hrr_cursor {
	struct gt_text rest;
	bool is_short;
};

static inline struct gt_text take(struct hrr_cursor *in, uint64_t size)
{
	struct gt_text taken = {in->rest.bytes, size};

	if (GT_UNLIKELY(size > in->rest.size)) {
		in->is_short = true;
		in->rest.size = taken.size = 0;
	}
	in->rest = gt_span_after(in->rest, taken.size);
	return taken;
}

static inline uint64_t number(struct hrr_cursor *in, size_t size)
{
	struct gt_text bytes = take(in, size);

	return bytes.size ? gt_hrr_number(bytes.bytes, size) : 0;
}

static struct gt_hrr_hash hash(struct hrr_cursor *in)
{
	uint64_t low = number(in, 8);

	return (struct gt_hrr_hash){low, number(in, 8)};
}

static void take_triple(struct hrr_cursor *in, uint32_t sizes[3])
{
	for (int axis = 0; axis < 3; axis++)
		sizes[axis] = (uint32_t)number(in, 4);
}

bool gt_hrr_is_launch(enum gt_hrr_api api)
{
	return layouts[api].action == GT_HRR_LAUNCH && api != GT_HRR_hipGraphAddKernelNode;
}

bool gt_hrr_next_argument(struct gt_text *rest, struct gt_hrr_argument *argument)
{
	struct hrr_cursor in = {*rest, false};

	argument->kind = (enum gt_hrr_argument_kind)number(&in, 1);
	argument->bytes = take(&in, number(&in, 2));
	argument->offsets =
		take(&in, argument->kind == GT_HRR_ARGUMENT_WITH_POINTERS ? 2 * number(&in, 2) : 0);
	*rest = in.rest;
	return !in.is_short && argument->kind <= GT_HRR_ARGUMENT_WITH_POINTERS;
}

bool gt_hrr_next_snapshot(struct gt_text *rest, struct gt_hrr_snapshot *snapshot)
{
	struct hrr_cursor in = {*rest, false};

	snapshot->address = number(&in, 8);
	snapshot->address += number(&in, 8);
	snapshot->size = number(&in, 8);
	snapshot->data = hash(&in);
	snapshot->is_unchanged = number(&in, 1);
	*rest = in.rest;
	return !in.is_short;
}

static void take_arguments(struct hrr_cursor *in, struct gt_hrr_launch *launch)
{
	struct gt_hrr_argument argument;
	const char *first = in->rest.bytes;

	for (uint32_t i = 0; i < launch->argument_count && !in->is_short; i++)
		in->is_short = !gt_hrr_next_argument(&in->rest, &argument);
	launch->arguments = gt_span_between(first, in->rest.bytes);
}

static void take_launch(struct hrr_cursor *in, uint16_t version, struct gt_hrr_call *call)
{
	struct gt_hrr_launch *launch = &call->launch;

	launch->name = take(in, number(in, 2));
	call->data = hash(in);
	take_triple(in, launch->grid);
	take_triple(in, launch->block);
	launch->shared_bytes = (uint32_t)number(in, 4);
	launch->argument_count = (uint32_t)number(in, 2);
	uint64_t snapshots = number(in, 2);

	take_arguments(in, launch);
	if (version == GT_HRR_OLD_VERSION)
		return;
	launch->attribute_count = (uint32_t)number(in, 4);
	take(in, launch->attribute_count * number(in, 4));
	launch->snapshots = take(in, snapshots * SNAPSHOT_SIZE);
}

/* A hipKernelNodeParams and the byte that says it is present, then the name and the arguments. */
static void take_kernel_node(struct hrr_cursor *in, struct gt_hrr_call *call)
{
	take_triple(in, call->launch.block);
	take(in, 20);
	take_triple(in, call->launch.grid);
	take(in, 12);
	call->launch.shared_bytes = (uint32_t)number(in, 4);
	take(in, 5);
	call->launch.name = take(in, number(in, 2));
	call->data = hash(in);
	call->launch.argument_count = (uint32_t)number(in, 2);
	take_arguments(in, &call->launch);
}

/* A hipPitchedPtr. */
static struct gt_hrr_place take_pitched(struct hrr_cursor *in)
{
	struct gt_hrr_place place = {.address = number(in, 8)};

	place.row_pitch = number(in, 8);
	take(in, 8);
	place.slice_pitch = place.row_pitch * number(in, 8);
	return place;
}

/* One end of a hipMemcpy3DParms: an array, which gives no address, a position and a pointer. */
static struct gt_hrr_place take_box_end(struct hrr_cursor *in)
{
	uint64_t array = number(in, 8), x = number(in, 8), y = number(in, 8), z = number(in, 8);
	struct gt_hrr_place place = take_pitched(in);

	place.address = array ? 0 : place.address + x + y * place.row_pitch + z * place.slice_pitch;
	return place;
}

static void take_box_copy(struct hrr_cursor *in, struct gt_hrr_call *call)
{
	call->from = take_box_end(in);
	call->to = take_box_end(in);
	call->width = number(in, 8);
	call->height = number(in, 8);
	call->depth = number(in, 8);
	call->kind = (uint32_t)number(in, 8);
}

/* A hipMemsetParams. */
static void take_fill_node(struct hrr_cursor *in, struct gt_hrr_call *call)
{
	call->to.address = number(in, 8);
	call->value_size = (uint32_t)number(in, 8);
	call->height = number(in, 8);
	call->to.row_pitch = number(in, 8);
	call->value = (uint32_t)number(in, 8);
	call->width = number(in, 8);
}

static struct gt_text take_nodes(struct hrr_cursor *in)
{
	struct gt_text nodes = take(in, sizeof(uint64_t[INLINE_NODES]));

	take(in, 1);
	uint64_t size = number(in, 4) * sizeof(uint64_t);

	nodes.size = GT_MIN(nodes.size, size);
	return nodes;
}

static void take_field(struct hrr_cursor *in, char letter, uint16_t version,
		       struct gt_hrr_call *call)
{
	/* clang-format off */
	switch (letter) {
	case 'r': call->failed = number(in, 4); break;
	case 'q': call->stream = number(in, 8); call->has_stream = true; break;
	case 'T': call->stream = call->stream ? call->stream : GT_HRR_PER_THREAD_STREAM; break;
	case 'o': call->handle = number(in, 8); break;
	case 'i': call->handle = number(in, 4); break;
	case 'g': call->graph = number(in, 8); break;
	case 'd': call->to.address = number(in, 8); break;
	case 'D': call->to.row_pitch = number(in, 8); break;
	case 'P': call->to = take_pitched(in); break;
	case 's': call->from.address = number(in, 8); break;
	case 'S': call->from.row_pitch = number(in, 8); break;
	case 'n': call->width = number(in, 8); break;
	case 'h': call->height = number(in, 8); break;
	case 'z': call->depth = number(in, 8); break;
	case 'v': call->value = number(in, 4); break;
	case 'V': call->value = number(in, 8); break;
	case 'k': call->kind = number(in, 4); break;
	case 'f': call->flags = number(in, 4); break;
	case 'p': call->priority = (int32_t)number(in, 4); break;
	case 'H': call->data = call->expected = hash(in); break;
	case 'X': call->expected = hash(in); break;
	case 'e': call->edges[0] = take_nodes(in); break;
	case 'E': call->edges[1] = take_nodes(in); break;
	case 'C': take_box_copy(in, call); break;
	case 'F': take_fill_node(in, call); break;
	case 'K': take_kernel_node(in, call); break;
	case 'L': take_launch(in, version, call); break;
	default: take(in, (size_t)(letter - '0')); /* Bytes that a replay does not need. */
	}
	/* clang-format on */
}

bool gt_hrr_decode(const struct gt_hrr_events *events, const struct gt_hrr_record *record,
		   struct gt_hrr_call *call)
{
	const struct hrr_layout *layout = &layouts[record->api];
	struct hrr_cursor in = {record->payload, false};

	*call = (struct gt_hrr_call){.action = layout->action,
				     .height = 1,
				     .depth = 1,
				     .kind = layout->parameter,
				     .value_size = layout->parameter};
	for (const char *letter = layout->fields; letter && *letter; letter++)
		take_field(&in, *letter, events->version, call);
	if (call->action == GT_HRR_FILL)
		in.is_short |= call->value_size > sizeof(uint32_t) || !call->value_size ||
			       __builtin_mul_overflow(call->width, call->value_size, &call->width);
	call->unread = in.rest.size;
	return !in.is_short;
}
