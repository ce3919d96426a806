#include "replay/plan.h"

#include "base/clock.h"
#include "base/order.h"
#include "replay/box.h"
#include "replay/job/part.h"
#include "replay/prefetch.h"
#include "replay/search.h"

#include <inttypes.h>
#include <stdlib.h>

#define GUARD_LEAST 512
#define GUARD_ALIGNMENT 4096
#define WATCHDOG_LEAST_MS 10000
#define ROOM_LIMIT GT_WALK_ALLOCATION_SIZE_LIMIT

struct planning {
	struct gt_replay_plan *plan;
	struct gt_op_walk walk;
	struct gt_map threads;
	int64_t last_thread;
	uint64_t last_stream;
	bool has_work;
	bool has_binary, has_pool_size, uses_pyopencl_pool;
	struct gt_map launched; /* The names of kernels, by their address in the tape's strings. */
	size_t merged_ranges;
	uint64_t live_bytes;
	uint64_t padded, underpadded, first_underpadded;
	int64_t longest_wait;
	bool is_busy; /* There has been a launch since the last wait. */
	bool has_snapshot, has_removals;
	bool failed; /* Out of memory. */
};

bool gt_plan_may_extend(const struct gt_allocation *allocation)
{
	enum gt_memory_kind kind = gt_allocation_kind(allocation);

	return !gt_allocation_is_global(allocation) && !gt_allocation_backing(allocation) &&
	       (kind == GT_MEMORY_DEVICE || kind == GT_MEMORY_SHARED);
}

static uint64_t wanted_padding(const struct gt_replay_options *options, uint64_t size)
{
	uint64_t padded;

	if (__builtin_mul_overflow(size, options->pad_factor, &padded))
		padded = UINT64_MAX;
	padded = GT_MIN(padded, options->pad_max);
	return padded > size ? padded - size : 0;
}

struct gt_margin gt_plan_margin(const struct gt_replay_plan *plan,
				const struct gt_allocation *allocation)
{
	struct gt_margin margin = {0};

	/* A tape that is still being written may have grown since the plan was made. */
	if (!gt_plan_may_extend(allocation) || allocation->ordinal >= plan->rooms.count)
		return margin;
	uint64_t room = plan->rooms.items[allocation->ordinal];
	uint64_t wanted = wanted_padding(plan->options, allocation->size);

	margin.padding = GT_MIN(wanted, room);
	if (plan->needs.guards_memory) {
		/* It ends with a page, so that a write which misses it may well fault. */
		uint64_t least_end = gt_allocation_end(allocation) + margin.padding + GUARD_LEAST;
		uint64_t guard = GUARD_LEAST + (-least_end & (GUARD_ALIGNMENT - 1));

		margin.guard = GT_MIN(guard, room - margin.padding);
	}
	return margin;
}

const struct gt_replacement *gt_plan_replacement(const struct gt_replay_plan *plan,
						 const char *name)
{
	for (size_t i = 0; i < plan->options->replacement_count; i++)
		if (strcmp(plan->options->replacements[i].name, name) == 0)
			return &plan->options->replacements[i];
	return NULL;
}

static int compare_ranges(const void *a, const void *b)
{
	const struct gt_range *left = a, *right = b;

	return gt_compare_unsigned(left->address, right->address);
}

static void merge_ranges(struct planning *planning)
{
	struct gt_range *ranges = planning->plan->ranges.items;
	size_t kept = 0;

	if (!ranges)
		return;
	qsort(ranges, planning->plan->ranges.count, sizeof(*ranges), compare_ranges);
	for (size_t i = 1; i < planning->plan->ranges.count; i++) {
		uint64_t offset = ranges[i].address - ranges[kept].address;

		if (offset <= ranges[kept].size)
			ranges[kept].size = GT_MAX(ranges[kept].size, offset + ranges[i].size);
		else
			ranges[++kept] = ranges[i];
	}
	planning->merged_ranges = planning->plan->ranges.count = kept + 1;
}

static uint64_t device_bytes(const struct gt_allocation *allocation)
{
	if (gt_allocation_is_global(allocation) || gt_allocation_kind(allocation) == GT_MEMORY_HOST)
		return 0;
	return allocation->size;
}

/* PyOpenCL's pool keeps a size's first five bits, and sets the rest. */
static bool is_pool_size(uint64_t size)
{
	return size >= 127 && (size + 1) >> __builtin_ctzll(size + 1) < 32;
}

static void note_allocation(struct planning *planning, uint64_t address)
{
	const struct gt_memory *memory = &planning->walk.memory;
	size_t index = gt_memory_search(memory, address);
	struct gt_allocation *const *here = memory->live.items + index;
	uint64_t *rooms =
		gt_array_push(&planning->plan->rooms) ? planning->plan->rooms.items : NULL;

	if (!rooms) {
		planning->failed = true;
		return;
	}
	rooms[here[0]->ordinal] = ROOM_LIMIT;
	if (index + 1 < memory->live.count)
		rooms[here[0]->ordinal] =
			GT_MIN(here[1]->address - gt_allocation_end(here[0]), ROOM_LIMIT);
	if (index)
		rooms[here[-1]->ordinal] =
			GT_MIN(rooms[here[-1]->ordinal], address - gt_allocation_end(here[-1]));
	planning->has_pool_size |= is_pool_size(here[0]->size);
	planning->live_bytes += device_bytes(here[0]);
	planning->plan->needs.peak_bytes =
		GT_MAX(planning->plan->needs.peak_bytes, planning->live_bytes);
}

/* Only when an allocation goes is its room known. */
static void note_release(struct planning *planning, const struct gt_allocation *allocation)
{
	struct gt_replay_plan *plan = planning->plan;
	struct gt_margin margin = gt_plan_margin(plan, allocation);

	planning->live_bytes -= device_bytes(allocation);
	if (gt_plan_may_extend(allocation)) {
		uint64_t wanted = wanted_padding(plan->options, allocation->size);

		planning->padded += wanted != 0;
		if (margin.padding < wanted && !planning->underpadded++)
			planning->first_underpadded = allocation->address;
		*(margin.guard ? &plan->guarded : &plan->crowded) += 1;
	}
	if (gt_allocation_is_global(allocation) || allocation->address >= GT_ADDRESS_INVENTED)
		return;
	struct gt_range *range = gt_array_push(&plan->ranges);

	planning->failed |= !range;
	if (range)
		*range = (struct gt_range){allocation->address,
					   allocation->size + margin.padding + margin.guard};
	if (plan->ranges.count > 2 * planning->merged_ranges + 1024)
		merge_ranges(planning);
}

static void note_kernel(struct planning *planning, const struct gt_op *launch)
{
	const char *name = gt_walk_kernel(&planning->walk, launch)->op.kernel.name;

	planning->failed |= !gt_map_put(&planning->launched, (uint64_t)name, 0);
}

static void note_pyopencl(struct planning *planning, const struct gt_op *op)
{
	if ((!planning->has_pool_size && !planning->has_binary) ||
	    !strstr(op->launch.python_stack, "pyopencl"))
		return;
	planning->uses_pyopencl_pool |= planning->has_pool_size;
	planning->plan->has_cached_code |= planning->has_binary;
}

static void note_launch(struct planning *planning, const struct gt_op *op)
{
	if (!planning->plan->launch_count++) {
		planning->plan->first_launch = planning->walk.launch;
		/* Only an extracted kernel has them outside a graph. */
		planning->plan->needs.has_conditions = gt_box_of_handles(op, &(struct gt_box){0});
	}
	if (op->code == GT_OP_LAUNCH) {
		note_pyopencl(planning, op);
		note_kernel(planning, op);
		return;
	}
	struct gt_object *object =
		gt_walk_object(&planning->walk, GT_OBJECT_GRAPH, op->graph_launch.graph);

	for (size_t i = 0; !object->loaded && i < object->graph->nodes.count; i++)
		if (gt_node_is_kernel(&object->graph->nodes.items[i]))
			note_kernel(planning, &object->graph->nodes.items[i].work);
	object->loaded = true;
	planning->plan->needs.has_conditions |= object->graph->condition_count != 0;
}

bool gt_plan_is_together(const struct gt_replay_plan *plan)
{
	return plan->options->part && plan->options->part->is_together;
}

uint64_t gt_watchdog_scale(int64_t waited_ns)
{
	return GT_MAX(WATCHDOG_LEAST_MS, waited_ns / GT_NS_PER_MS * GT_WATCHDOG_FACTOR);
}

/* The GPU's work from one wait to the next took at most from its first launch until the operation
 * after that wait. */
static void note_time(struct planning *planning, const struct gt_op *op)
{
	struct gt_replay_plan *plan = planning->plan;
	enum gt_op_code last = plan->last_operation.code;

	if ((last == GT_OP_SYNC || last == GT_OP_READBACK || last == GT_OP_EXPECT) &&
	    op->time > plan->last_operation.time) {
		int64_t waited = (int64_t)((uint64_t)op->time - (uint64_t)plan->last_wait_began);

		planning->longest_wait = GT_MAX(planning->longest_wait, waited);
		planning->is_busy = false;
	}
	if (!planning->is_busy)
		plan->last_wait_began = op->time;
	planning->is_busy |= gt_op_is_launch(op) || op->code == GT_OP_COLLECTIVE;
	plan->last_operation.code = op->code;
	plan->last_operation.time = op->time;
	plan->last_operation.thread = op->thread;
}

static void note_stream(struct planning *planning, const struct gt_op *op)
{
	planning->plan->has_several_streams |=
		planning->has_work && gt_op_stream(op) != planning->last_stream;
	planning->last_stream = gt_op_stream(op);
	planning->has_work = true;
}

static void note(struct planning *planning, const struct gt_op *op)
{
	struct gt_replay_plan *plan = planning->plan;
	struct gt_op *device;

	/* It is no step of the program's. */
	if (op->code == GT_OP_RECEIVED) {
		planning->failed |= !gt_received_add(&plan->received, op);
		return;
	}
	if (!planning->threads.count || op->thread != planning->last_thread)
		planning->failed |= !gt_map_put(&planning->threads, op->thread, 0);
	planning->last_thread = op->thread;
	note_time(planning, op);
	if (gt_op_is_launch(op) ||
	    (gt_op_uses_memory(op) && (planning->has_work || gt_op_stream(op) != GT_STREAM_HOST)))
		note_stream(planning, op);
	planning->has_binary |= op->code == GT_OP_CODE && !strcmp(op->code_image.format, "binary");
	plan->has_collectives |= op->code == GT_OP_COMMUNICATOR;
	planning->has_removals |= op->code == GT_OP_FREE || op->code == GT_OP_DESTROY;
	if (op->code == GT_OP_DEVICE && (device = gt_array_push(&plan->devices))) {
		*device = *op;
		device->tail = (struct gt_text){0};
	} else if (op->code == GT_OP_DEVICE) {
		planning->failed = true;
	} else if (op->code == GT_OP_SNAPSHOT) {
		planning->has_snapshot = true;
	} else if (op->code == GT_OP_ALLOCATE || op->code == GT_OP_GLOBAL) {
		note_allocation(planning, op->code == GT_OP_GLOBAL ? op->global.address
								   : op->allocate.address);
	} else if (op->code == GT_OP_FREE) {
		note_release(planning, gt_memory_find(&planning->walk.memory, op->free.address));
	} else if (gt_prefetch_wants(op)) {
		plan->large_pieces += gt_payload_pieces(gt_extent_size(op->upload.extent));
	} else if (gt_op_is_launch(op)) {
		note_launch(planning, op);
	}
}

static int choose_backend(struct gt_replay_plan *plan, struct gt_error *err)
{
	if (!plan->devices.count)
		return gt_fail(err, "the recording ends before the program used a device");
	const char *api = plan->devices.items[0].device.api;

	for (size_t i = 1; i < plan->devices.count; i++)
		if (strcmp(api, plan->devices.items[i].device.api) != 0)
			return gt_fail(err,
				       "the program used both %s and %s; a replay takes one API",
				       api, plan->devices.items[i].device.api);
	for (size_t i = 0; (plan->backend = plan->options->backends[i]); i++)
		if (strcmp(plan->backend->api, api) == 0)
			return 0;
	return gt_fail(err,
		       "it was recorded with %s on %s, and this gputape cannot replay %s; "
		       "build it where that API's headers are installed",
		       api, plan->devices.items[0].device.name, api);
}

/* The name of a launched kernel that holds `part`, and is `part` itself if there is one such. */
static const char *find_launched(const struct planning *planning, const char *part)
{
	const char *found = NULL;

	for (struct gt_map_entry *entry = NULL;
	     (entry = gt_map_next(&planning->launched, entry));) {
		const char *name = (const char *)entry->key[0];

		if (strstr(name, part) && (!found || strlen(name) < strlen(found)))
			found = name;
	}
	return found;
}

/* A diagnosis makes a plan of its own for each search. */
static void warn_of_pools(const struct planning *planning)
{
	const struct gt_replay_options *options = planning->plan->options;
	bool needs_bounds =
		options->search == &gt_search_fault || options->search == &gt_search_unwritten;

	if (planning->walk.tensors.has_other_thread &&
	    (needs_bounds || options->search == &gt_search_nan))
		options->listener.warn(
			"several threads use the GPU, so from then on CuPy's arrays are not known, "
			"nor their types; cupy.cuda.set_allocator(None) turns its pool off");
	if (planning->uses_pyopencl_pool && needs_bounds)
		options->listener.warn(
			"buffers have the sizes that PyOpenCL's pool gives, which hides unwritten "
			"memory and small overruns; record with ImmediateAllocator in its place");
}

static int check_options(const struct planning *planning, struct gt_error *err)
{
	const struct gt_replay_options *options = planning->plan->options;

	for (size_t i = 0; i < options->replacement_count; i++) {
		const char *name = options->replacements[i].name,
			   *near = find_launched(planning, name);

		if (!near)
			return gt_fail(err, "no kernel named '%s' is launched, so none is replaced",
				       name);
		if (strcmp(near, name) != 0)
			return gt_fail(err, "no kernel is named exactly '%s'; did you mean '%s'?",
				       name, near);
	}
	if (options->kernel_filter && !find_launched(planning, options->kernel_filter))
		return gt_fail(err,
			       "no kernel's recorded name contains '%s', so the filter leaves "
			       "nothing to run; --trace-kernels prints the names",
			       options->kernel_filter);
	warn_of_pools(planning);
	if (planning->underpadded)
		options->listener.warn(
			"the recorded addresses leave no room for the full padding of %" PRIu64
			" of %" PRIu64 " allocations, such as the one at %#" PRIx64,
			planning->underpadded, planning->padded, planning->first_underpadded);
	return 0;
}

/* A search and a watchdog that was asked for need a second process, whoever is watching this one.
 */
static bool runs_under_tool(const struct gt_replay_plan *plan)
{
	const struct gt_replay_options *options = plan->options;

	if (!options->in_process &&
	    (options->search || options->part ||
	     (options->watchdog_ms && options->watchdog_ms != GT_WATCHDOG_SCALED)))
		return false;
	for (const char *const *name = plan->backend->tool_variables; name && *name; name++)
		if (getenv(*name))
			return true;
	return false;
}

int gt_plan_make(struct gt_replay_plan *plan, struct gt_tape_process *process,
		 const struct gt_replay_options *options, const struct gt_moves *moves,
		 struct gt_error *err)
{
	struct planning planning = {.plan = plan,
				    .walk = {.process = process, .mover.moves = moves}};
	struct gt_op op;
	int status = 0;

	*plan = (struct gt_replay_plan){.process = process, .options = options, .moves = moves};
	plan->needs.guards_memory = options->search && options->search->guards_memory;
	while (!planning.failed && (status = gt_walk_next(&planning.walk, &op, err)) > 0)
		note(&planning, &op);
	for (size_t i = 0; !planning.failed && i < planning.walk.memory.live.count; i++)
		note_release(&planning, planning.walk.memory.live.items[i]);
	merge_ranges(&planning);
	if (planning.failed)
		status = gt_fail_memory(err);
	if (status == 0 && (status = choose_backend(plan, err)) == 0)
		status = check_options(&planning, err);

	if (status == 0 && planning.launched.count == 1)
		plan->sole_replacement = gt_plan_replacement(plan, find_launched(&planning, ""));
	plan->has_kernels = planning.launched.count > 0;
	plan->has_views = planning.walk.tensors.flags & GT_TENSOR_VIEW;
	plan->has_tensors = planning.walk.tensors.flags & GT_HAS_TENSORS;
	plan->is_extracted =
		planning.has_snapshot && !planning.has_removals && plan->launch_count == 1;
	plan->operation_count = planning.walk.read_count;
	plan->thread_count = planning.threads.count;
	plan->needs.devices = plan->devices.items;
	plan->needs.device_count = plan->devices.count;
	plan->needs.ranges = plan->ranges.items;
	plan->needs.range_count = plan->ranges.count;
	plan->needs.timing = options->timing;
	plan->needs.seat = options->part ? options->part->seat : (struct gt_seat){0};
	plan->needs.last_try = options->last_try;
	plan->needs.warn = options->listener.warn;
	plan->needs.is_under_tool = status == 0 && runs_under_tool(plan);
	plan->watchdog_ms = options->watchdog_ms != GT_WATCHDOG_SCALED ? options->watchdog_ms
			    : options->in_process || plan->needs.is_under_tool
				    ? 0
				    : gt_watchdog_scale(planning.longest_wait);
	gt_map_finish(&planning.threads);
	gt_map_finish(&planning.launched);
	gt_walk_finish(&planning.walk);
	return status;
}

void gt_plan_finish(struct gt_replay_plan *plan)
{
	gt_received_finish(&plan->received);
	free(plan->devices.items);
	free(plan->ranges.items);
	free(plan->rooms.items);
}
