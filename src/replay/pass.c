#include "replay/pass.h"

#include "base/clock.h"
#include "base/order.h"
#include "replay/child.h"
#include "replay/job/part.h"
#include "replay/prefetch.h"
#include "replay/regions.h"
#include "replay/threads.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const struct gt_replay_listener silent;

void gt_ignore_warning(const char *format, ...)
{
	(void)format;
}

static int allocate(struct gt_pass *pass, const struct gt_op *op)
{
	struct gt_margin margin = gt_plan_margin(
		pass->plan, gt_memory_find(&pass->walk.memory, op->allocate.address));
	struct gt_op larger = *op;

	larger.allocate.size += margin.padding + margin.guard;
	return gt_pass_define(pass, &larger);
}

static int destroy(struct gt_pass *pass, const struct gt_op *op)
{
	if (op->destroy.kind == GT_OBJECT_COMMUNICATOR)
		return 0;
	if (op->destroy.kind == GT_OBJECT_CODE)
		return pass->setup->drive && gt_pass_code_is_stateless(pass, op->destroy.id)
			       ? 0
			       : gt_pass_unload_code(pass, op->destroy.id);
	if (op->destroy.kind == GT_OBJECT_GRAPH &&
	    !gt_walk_object(&pass->walk, GT_OBJECT_GRAPH, op->destroy.id)->was_loaded)
		return 0;
	return gt_pass_define(pass, op);
}

static int dispatch(struct gt_pass *pass, const struct gt_op *op)
{
	switch (op->code) {
	case GT_OP_DEVICE:
	case GT_OP_SNAPSHOT:
	case GT_OP_CODE:
	case GT_OP_KERNEL:
	case GT_OP_GRAPH:
	case GT_OP_NODE:
	case GT_OP_TENSOR:
	case GT_OP_TENSOR_FREE:
	case GT_OP_COMMUNICATOR:
	case GT_OP_RECEIVED:
		return 0; /* The walk keeps these until a launch needs them. */
	case GT_OP_GLOBAL:
		return gt_pass_load_global(pass, op);
	case GT_OP_SETTING:
	case GT_OP_OBJECT:
	case GT_OP_STREAM:
		return gt_pass_define(pass, op);
	case GT_OP_ALLOCATE:
		return allocate(pass, op);
	case GT_OP_FREE:
		if (gt_allocation_is_global(gt_memory_find(&pass->walk.memory, op->free.address)))
			return 0;
		return gt_pass_define(pass, op);
	case GT_OP_DESTROY:
		return destroy(pass, op);
	case GT_OP_READBACK:
		return pass->shows_sent && gt_op_is_sent(op) ? 0 : gt_pass_read_back(pass, op);
	case GT_OP_EXPECT:
		return gt_pass_expect(pass, op);
	case GT_OP_LAUNCH:
		return gt_pass_launch(pass, op);
	case GT_OP_GRAPH_LAUNCH:
		return gt_pass_launch_graph(pass, op);
	case GT_OP_COLLECTIVE:
		return gt_pass_collective(pass, op);
	case GT_OP_CONDITION:
		return gt_pass_decide(pass, op);
	case GT_OP_SYNC:
		if (pass->options->skip_device_sync && op->sync.kind != GT_OBJECT_EVENT)
			return 0;
		return gt_pass_submit(pass, &(struct gt_task){.op = *op});
	default:
		return gt_pass_submit(pass, &(struct gt_task){.op = *op});
	}
}

static void GT_PRINTF(4, 0) blame(struct gt_pass *pass, const struct gt_position *position,
				  struct gt_range damaged, const char *format, va_list arguments)
{
	struct gt_replay_result *result = &pass->progress->result;

	vsnprintf(result->message.message, sizeof(result->message.message), format, arguments);
	pass->ended = true;
	result->outcome = GT_OUTCOME_FOUND;
	result->has_culprit = result->culprit_is_exact = position;
	if (position)
		result->culprit = *position;
	result->damaged = damaged;
}

void gt_pass_blame(struct gt_pass *pass, const struct gt_allocation *damaged, const char *format,
		   ...)
{
	struct gt_position position = gt_pass_position(pass);
	va_list arguments;

	va_start(arguments, format);
	blame(pass, &position,
	      damaged ? (struct gt_range){damaged->address, damaged->size} : (struct gt_range){0},
	      format, arguments);
	va_end(arguments);
}

void gt_pass_blame_at(struct gt_pass *pass, const struct gt_position *position,
		      struct gt_range damaged, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	blame(pass, position, damaged, format, arguments);
	va_end(arguments);
}

void gt_pass_mention(struct gt_pass *pass, const char *role, uint64_t index, int64_t node)
{
	struct gt_mention *mention = pass->progress->result.mentions;

	for (size_t i = 1; i < GT_MENTION_LIMIT && *mention->role; i++)
		mention++;
	*mention = (struct gt_mention){.index = index, .node = node};
	snprintf(mention->role, sizeof(mention->role), "%s", role);
}

int gt_pass_perform(struct gt_pass *pass, const struct gt_op *op)
{
	const struct gt_inspector *inspector = pass->inspector;

	if (GT_UNLIKELY(pass->together))
		GT_TRY(gt_together_before(pass, op));
	if (inspector && inspector->in_order && gt_op_uses_memory(op))
		GT_TRY(gt_pass_keep_order(pass, op));
	if (GT_UNLIKELY(gt_pass_learns_types(pass)))
		GT_TRY(gt_regions_learn(pass, op));
	if (inspector && inspector->before)
		GT_TRY(inspector->before(pass, op));
	/* The next round frees what the walk has, so the back end must have the same. */
	if ((!pass->ended || op->code == GT_OP_ALLOCATE || op->code == GT_OP_FREE) && !pass->skips)
		GT_TRY(dispatch(pass, op));
	pass->skips = false;
	if (!pass->ended && inspector && inspector->after)
		GT_TRY(inspector->after(pass, op));
	gt_pass_heartbeat(pass);
	return 0;
}

static int run_operations(struct gt_pass *pass)
{
	const struct gt_inspector *inspector = pass->inspector;
	struct gt_op op;
	int status;

	while (!pass->ended && (status = gt_walk_next(&pass->walk, &op, pass->err)) != 0) {
		GT_TRY(status);
		pass->progress->index = pass->walk.index;
		if (pass->listener->operation)
			pass->listener->operation(pass->walk.index, &op);
		if ((op.code == GT_OP_UPLOAD && op.upload.graph) ||
		    (op.code == GT_OP_TENSOR && op.tensor.graph))
			continue;
		status = gt_pass_perform(pass, &op);
		if (status == -1)
			gt_error_set(pass->err, "operation %" PRIu64 " (%s): %s", pass->walk.index,
				     gt_op_name(op.code), pass->err->message);
		GT_TRY(status);
		if (pass->ended && op.code == GT_OP_FREE)
			gt_memory_remove(&pass->walk.memory,
					 gt_memory_find(&pass->walk.memory, op.free.address));
	}
	if (pass->together)
		GT_TRY(gt_together_before(pass, NULL));
	GT_TRY(gt_pass_synchronize(pass));
	return !pass->ended && inspector && inspector->at_end ? inspector->at_end(pass) : 0;
}

static int destroy_all(struct gt_pass *pass, enum gt_object_kind kind)
{
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&pass->walk.objects, entry));)
		if (entry->key[0] == kind &&
		    (kind != GT_OBJECT_GRAPH || ((struct gt_object *)entry->value)->was_loaded))
			GT_TRY(gt_pass_destroy(pass, kind, entry->key[1]));
	return 0;
}

/* Leaves the back end as if the recording had not run. Streams and events hold no data, and the
 * next round replaces them. */
static int rewind_backend(struct gt_pass *pass)
{
	GT_TRY(destroy_all(pass, GT_OBJECT_GRAPH));
	GT_TRY(destroy_all(pass, GT_OBJECT_OTHER));
	for (size_t i = 0; i < pass->walk.memory.live.count; i++) {
		const struct gt_allocation *allocation = pass->walk.memory.live.items[i];
		struct gt_op op = {.code = GT_OP_FREE, .free.address = allocation->address};

		if (!gt_allocation_is_global(allocation))
			GT_TRY(gt_pass_define(pass, &op));
	}
	GT_TRY(destroy_all(pass, GT_OBJECT_BACKING));
	if (pass->backend->rewind)
		pass->backend->rewind(pass->state);
	/* An extracted launch sets its variables itself, and is better timed with its code warm. */
	pass->has_kept_code = pass->plan->is_extracted;
	return pass->has_kept_code ? 0 : gt_pass_unload_stateful_code(pass);
}

static bool may_go_on(const struct gt_pass *pass)
{
	return pass->progress->result.outcome == GT_OUTCOME_FINISHED;
}

static int run_round(struct gt_pass *pass, bool is_warm_up)
{
	const struct gt_replay_options *options = pass->options;
	const struct gt_pass_setup *setup = pass->setup;
	bool is_logged =
		!setup->earlier && !pass->has_counted && (!is_warm_up || options->log_warm_up);

	if (pass->progress->round++)
		GT_TRY(rewind_backend(pass));
	int64_t began = gt_clock_monotonic();
	int status = 0;

	gt_walk_finish(&pass->walk);
	gt_map_finish(&pass->learnt_types);
	pass->walk = (struct gt_op_walk){.process = pass->plan->process,
					 .mover.moves = pass->plan->moves};
	pass->listener = is_logged ? &options->listener : &silent;
	pass->progress->is_filtered = setup->is_filtered && !is_warm_up;
	pass->filter = pass->progress->is_filtered ? options->kernel_filter : NULL;
	pass->ended = pass->is_catching_up = pass->has_launched = pass->has_skipped = false;
	pass->node = GT_NO_NODE;
	pass->kernel_count = pass->collective_count = pass->graph_node = pass->iteration = 0;
	if (options->multi_thread && pass->plan->thread_count > 1 && !pass->inspector &&
	    setup->serialize_from == GT_NEVER) {
		pass->threads = gt_threads_create(pass);
		status = pass->threads ? 0 : gt_fail_memory(pass->err);
		gt_prefetch_stop(pass->prefetch);
		pass->prefetch = NULL;
	} else if (!pass->prefetch) {
		pass->prefetch = gt_prefetch_start(pass->plan->process, pass->plan->large_pieces);
	}
	if (status == 0)
		status = run_operations(pass);
	pass->totals->end_time = gt_clock_monotonic();
	pass->totals->wall_ns += pass->totals->end_time - began;

	gt_threads_destroy(pass->threads);
	gt_prefetch_stop(pass->prefetch);
	pass->threads = NULL;
	pass->prefetch = NULL;
	gt_pass_finish_readbacks(pass);
	return status;
}

int gt_pass_round(struct gt_pass *pass, const struct gt_inspector *inspector, void *inspection)
{
	struct gt_replay_result *result = &pass->progress->result;

	if (pass->round++)
		gt_child_mute();
	pass->totals = pass->has_counted ? &pass->uncounted : &result->totals;
	*pass->totals = (struct gt_replay_totals){0};
	pass->inspector = inspector;
	pass->inspection = inspection;
	result->passes++;
	pass->progress->watchdog_paused = false;
	int status = run_round(pass, false);

	/* Between rounds the device is idle, and a search may think for long. */
	pass->progress->watchdog_paused = true;
	pass->has_counted = true;
	pass->inspector = pass->inspection = NULL;
	return status;
}

static int warm_up(struct gt_pass *pass)
{
	struct gt_replay_totals *totals = pass->totals;

	GT_TRY(run_round(pass, true));
	if (!pass->ended) {
		totals->launches = totals->kernels = totals->graphs = 0;
		totals->wall_ns = totals->kernel_ns = totals->graph_ns = 0;
	}
	return 0;
}

static int compare_times(const void *a, const void *b)
{
	return gt_compare(*(const int64_t *)a, *(const int64_t *)b);
}

static int run_rounds(struct gt_pass *pass)
{
	struct gt_replay_result *result = &pass->progress->result;
	uint64_t rounds =
		pass->setup->rounds ? pass->setup->rounds : GT_MAX(pass->options->repeat, 1);
	int64_t *times = calloc(rounds, sizeof(*times));
	int status = times ? 0 : gt_fail_memory(pass->err);

	if (status == 0 && pass->setup->is_filtered && !pass->setup->earlier)
		status = warm_up(pass);
	for (; status == 0 && pass->round < rounds && may_go_on(pass); pass->round++) {
		int64_t before = pass->totals->kernel_ns + pass->totals->graph_ns;

		result->passes++;
		status = run_round(pass, false);
		times[pass->round] = pass->totals->kernel_ns + pass->totals->graph_ns - before;
	}
	if (pass->round) {
		qsort(times, pass->round, sizeof(*times), compare_times);
		result->pass_gpu_ns[0] = times[0];
		result->pass_gpu_ns[1] =
			gt_midpoint(times[(pass->round - 1) / 2], times[pass->round / 2]);
		result->pass_gpu_ns[2] = times[pass->round - 1];
	}
	free(times);
	return status;
}

static int open_backend(struct gt_pass *pass, const struct gt_replay_needs *needs)
{
	const struct gt_replay_listener *listener = &pass->options->listener;
	struct gt_replay_result *result = &pass->progress->result;
	struct gt_buffer device = {0};
	int status = pass->backend->open(&pass->state, needs, &device, pass->err);

	snprintf(result->device, sizeof(result->device), "%s", gt_buffer_string(&device));
	gt_buffer_finish(&device);
	if (status == 0 && !pass->setup->earlier && listener->opened)
		listener->opened(result->device, pass->plan->thread_count);
	return status;
}

void gt_pass_run(const struct gt_replay_plan *plan, const struct gt_pass_setup *setup,
		 struct gt_pass_progress *progress)
{
	struct gt_replay_needs needs = plan->needs;
	void *inspection = calloc(1, setup->inspector ? setup->inspector->state_size : 1);
	struct gt_error err;
	struct gt_pass pass = {
		.plan = plan,
		.options = plan->options,
		.setup = setup,
		.backend = plan->backend,
		.progress = progress,
		.totals = &progress->result.totals,
		.err = &err,
		.inspector = setup->inspector,
		.inspection = inspection,
		.scratch = malloc(GT_BLOB_LIMIT),
	};

	if (setup->earlier)
		needs.warn = gt_ignore_warning;
	needs.types = plan->options->tolerance.on || plan->options->search || setup->drive;
	needs.heartbeats = plan->watchdog_ms ? &progress->heartbeats : NULL;
	needs.gpu_count = &progress->result.gpu_count;
	/* The disk works while the driver starts. */
	pass.prefetch = gt_prefetch_start(plan->process, plan->large_pieces);
	int status = pass.inspection && pass.scratch ? open_backend(&pass, &needs)
						     : gt_fail_memory(&err);
	bool is_open = status == 0;

	if (is_open && gt_plan_is_together(plan))
		status = gt_together_join(&pass);
	progress->watchdog_paused = false;
	if (status == 0)
		status = setup->drive ? setup->drive(&pass) : run_rounds(&pass);
	if (status < 0) {
		progress->result.message = err;
		progress->result.outcome = status == GT_REPLAY_FAULT	  ? GT_OUTCOME_FAULT
					   : status == GT_REPLAY_HANG	  ? GT_OUTCOME_HANG
					   : status == GT_REPLAY_RELAUNCH ? GT_OUTCOME_RELAUNCH
									  : GT_OUTCOME_ERROR;
	}
	gt_prefetch_stop(pass.prefetch);
	if (pass.inspection && setup->inspector && setup->inspector->release)
		setup->inspector->release(&pass);
	fflush(stdout);
	progress->returned = true;
	if (gt_plan_is_together(plan))
		gt_child_linger();
	if (is_open)
		pass.backend->close(pass.state);
	gt_map_finish(&pass.resident_code);
	gt_map_finish(&pass.replacement_code);
	gt_map_finish(&pass.own_streams);
	gt_map_finish(&pass.declared_types);
	gt_map_finish(&pass.learnt_types);
	gt_map_finish(&pass.steps_with_tables);
	gt_map_finish(&pass.path);
	gt_walk_finish(&pass.walk);
	free(pass.scans.results.items);
	free(pass.scans.waiting.items);
	free(inspection);
	free(pass.scratch);
}
