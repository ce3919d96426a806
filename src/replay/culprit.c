#include "replay/culprit.h"

#include "replay/box.h"

#include <inttypes.h>
#include <stdlib.h>

#define COPY_HOPS 4

/* The memory that went wrong, as it was before the operation `until`. */
struct target {
	struct gt_range range, allocation;
	uint64_t until;
};

/* From the weakest evidence to the strongest. */
enum evidence {
	ANYWHERE,
	IN_ALLOCATION,
	IN_RANGE,
	EVIDENCE_KINDS
};

struct backtrack {
	struct target target;
	struct gt_op_walk walk;
	struct gt_position at;
	bool seen[EVIDENCE_KINDS];
	struct gt_position latest[EVIDENCE_KINDS];
	bool was_copied; /* And no launch has come near it since. */
	struct target source;
};

static bool overlaps(struct gt_range a, uint64_t address, uint64_t size)
{
	return address < a.address ? a.address - address < size : address - a.address < a.size;
}

static void see(struct backtrack *backtrack, enum evidence evidence)
{
	backtrack->seen[evidence] = true;
	backtrack->latest[evidence] = backtrack->at;
}

static void see_pointer(void *context, const struct gt_pointer *pointer)
{
	struct backtrack *backtrack = context;
	bool in_range =
		overlaps(backtrack->target.range, pointer->address, GT_MAX(pointer->size, 1));

	if (in_range)
		see(backtrack, IN_RANGE);
	else if (!pointer->size && overlaps(backtrack->target.allocation, pointer->address, 1))
		see(backtrack, IN_ALLOCATION);
	else
		return;
	backtrack->was_copied &= !in_range;
}

static void see_work(struct backtrack *backtrack, const struct gt_op *op)
{
	if (op->code == GT_OP_LAUNCH) {
		see(backtrack, ANYWHERE);
		gt_pointers_of(&backtrack->walk, op, see_pointer, backtrack);
	} else if (op->code == GT_OP_COPY &&
		   overlaps(backtrack->target.range, op->copy.to.address,
			    gt_box_span((struct gt_box){op->copy.to, op->copy.extent}))) {
		struct gt_box from = {op->copy.from, op->copy.extent};
		const struct gt_allocation *in =
			gt_memory_find(&backtrack->walk.memory, from.place.address);

		backtrack->was_copied = true;
		backtrack->source =
			(struct target){{from.place.address, gt_box_span(from)},
					{in->address, in->size},
					backtrack->walk.index + (backtrack->at.node != GT_NO_NODE)};
	}
}

static void follow(struct backtrack *backtrack)
{
	struct gt_error ignored;
	struct gt_op op;

	while (gt_walk_next(&backtrack->walk, &op, &ignored) > 0 &&
	       backtrack->walk.index < backtrack->target.until) {
		backtrack->at = (struct gt_position){backtrack->walk.launch, GT_NO_NODE};
		if (op.code == GT_OP_ALLOCATE &&
		    op.allocate.address == backtrack->target.allocation.address)
			backtrack->seen[IN_RANGE] = backtrack->seen[IN_ALLOCATION] =
				backtrack->was_copied = false;
		if (op.code != GT_OP_GRAPH_LAUNCH) {
			see_work(backtrack, &op);
			continue;
		}
		const struct gt_replay_graph *graph =
			gt_walk_graph(&backtrack->walk, op.graph_launch.graph);

		for (size_t i = 0; i < graph->nodes.count; i++) {
			backtrack->at.node += gt_node_is_kernel(&graph->nodes.items[i]);
			if (graph->nodes.items[i].has_work)
				see_work(backtrack, &graph->nodes.items[i].work);
		}
	}
	gt_walk_finish(&backtrack->walk);
}

bool gt_culprit_of_difference(struct gt_tape_process *process,
			      const struct gt_difference *difference, struct gt_position *culprit)
{
	struct target target = {difference->range, difference->allocation, difference->index};
	bool found = false;

	for (int hop = 0; hop < COPY_HOPS; hop++) {
		struct backtrack backtrack = {.target = target, .walk.process = process};

		follow(&backtrack);
		for (int evidence = found ? IN_ALLOCATION : ANYWHERE; evidence < EVIDENCE_KINDS;
		     evidence++) {
			if (backtrack.seen[evidence]) {
				*culprit = backtrack.latest[evidence];
				found = true;
			}
		}
		if (!backtrack.was_copied)
			break;
		target = backtrack.source;
	}
	return found;
}

static void keep_pointer(void *context, const struct gt_pointer *pointer)
{
	struct gt_culprit *culprit = context;
	struct gt_pointer *kept = gt_array_push(&culprit->pointers);

	if (kept)
		*kept = *pointer;
}

static int choose_node(struct gt_culprit *culprit, const struct gt_op *launch, struct gt_error *err)
{
	const struct gt_replay_graph *graph =
		gt_walk_graph(&culprit->walk, launch->graph_launch.graph);
	int64_t kernels = 0;

	if (culprit->position.node == GT_NO_NODE)
		culprit->position.node = (int64_t)graph->kernel_count - 1;
	for (size_t i = 0; i < graph->nodes.count; i++) {
		if (!gt_node_is_kernel(&graph->nodes.items[i]) ||
		    kernels++ != culprit->position.node)
			continue;
		culprit->launch = graph->nodes.items[i].work;
		culprit->launch.time = launch->time;
		culprit->launch.thread = launch->thread;
		culprit->launch.launch.stream = launch->graph_launch.stream;
		return 0;
	}
	return gt_fail(err, "the graph of launch %" PRIu64 " has no kernel %" PRId64,
		       culprit->position.launch, culprit->position.node);
}

int gt_culprit_find(struct gt_culprit *culprit, struct gt_tape_process *process,
		    struct gt_position position, struct gt_error *err)
{
	struct gt_op op;
	int status;

	*culprit = (struct gt_culprit){.position = position, .walk.process = process};
	while ((status = gt_walk_next(&culprit->walk, &op, err)) > 0)
		if (gt_op_is_launch(&op) && culprit->walk.launch == position.launch)
			break;
	if (status <= 0)
		return status < 0 ? -1
				  : gt_fail(err, "there is no launch %" PRIu64, position.launch);
	culprit->launch = op;
	if (op.code == GT_OP_GRAPH_LAUNCH && choose_node(culprit, &op, err) < 0)
		return -1;
	culprit->name = gt_walk_kernel(&culprit->walk, &culprit->launch)->op.kernel.name;
	gt_pointers_of(&culprit->walk, &culprit->launch, keep_pointer, culprit);
	return 0;
}

void gt_culprit_finish(struct gt_culprit *culprit)
{
	free(culprit->pointers.items);
	gt_walk_finish(&culprit->walk);
}
