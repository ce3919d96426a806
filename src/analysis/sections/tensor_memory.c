/* Who held a pool's memory at its peak, and when it last had none to give. Those moments are known
 * only after the last event, so the events are sorted and then gone through up to them. */
#include "analysis/launch_lines.h"
#include "analysis/team.h"
#include "stream/tensor.h"

#include <inttypes.h>

enum tensor_moment {
	AT_PEAK,
	AT_REFUSAL,
	MOMENTS
};

struct pool_identity {
	uint32_t process;
	int32_t device;
	gt_name category;
};

struct pool_state {
	int64_t time; /* INT64_MIN when there was no such moment. */
	int64_t in_use, reserved, cached, padding, tensors;
};

struct tensor_pool {
	struct pool_identity identity;
	gt_name name;
	struct pool_state at[MOMENTS];
	int64_t waste, most_reserved;
	int64_t refusals, refused_bytes;
};

/* The tensors that one operator made at one line. */
struct tensor_holder {
	struct pool_identity identity;
	gt_name pool, operator_name, line;
	int64_t bytes, tensors, largest;
	double share;
};

struct tensor_change {
	uint64_t address;
	int64_t bytes, padding; /* Of a free, `bytes` is 0. */
	gt_name operator_name, line;
};

struct gt_tensor_memory {
	GT_ARRAY(struct tensor_pool) pools;
	struct gt_map pool_positions;
	GT_ARRAY(struct tensor_holder) holders[MOMENTS];
	struct gt_sorter *changes; /* By pool and time. */
	struct gt_launch_lines lines;
	gt_name torch, named, address_key, padding_key, reserved_key;
};

struct live_tensors {
	GT_ARRAY(struct tensor_change) all;
	struct gt_map positions; /* Plus 1, by address. */
};

#define POOL(...) GT_COLUMN(tensor_pool, __VA_ARGS__)
#define HOLDER(...) GT_COLUMN(tensor_holder, __VA_ARGS__)

static const struct gt_column pool_columns[] = {
	POOL(name, "name", "pool", NAME, ALWAYS),
	POOL(at[AT_PEAK].in_use, "peak_bytes", "peak", BYTES, ALWAYS),
	POOL(at[AT_PEAK].tensors, "tensors", "tensors", COUNT, ALWAYS),
	POOL(at[AT_PEAK].reserved, "reserved_bytes", "reserved then", BYTES, ALWAYS),
	POOL(waste, "waste_bytes", "wasted", BYTES, ALWAYS),
	POOL(at[AT_PEAK].cached, "cached_bytes", "as free blocks", BYTES, ALWAYS),
	POOL(at[AT_PEAK].padding, "padding_bytes", "as padding", BYTES, ALWAYS),
	POOL(most_reserved, "most_reserved_bytes", "most reserved", BYTES, NEVER),
	POOL(refusals, "out_of_memory_errors", "out of memory", COUNT, IF_USED),
	POOL(refused_bytes, "refused_bytes", "last asked for", BYTES, NEVER),
	{0},
};

static const struct gt_column holder_columns[] = {
	HOLDER(line, "line", "allocated at", NAME, ALWAYS),
	HOLDER(bytes, "bytes", "bytes", BYTES, ALWAYS),
	HOLDER(share, "share", "share", SHARE, ALWAYS),
	HOLDER(tensors, "tensors", "tensors", COUNT, ALWAYS),
	HOLDER(largest, "largest_bytes", "largest", BYTES, ALWAYS),
	HOLDER(pool, "pool", "pool", NAME, IF_VARIED),
	HOLDER(operator_name, "operator", "by", NAME, ALWAYS),
	{0},
};

static void note_moment(struct pool_state *state, const struct gt_event *event, int64_t reserved)
{
	int64_t in_use = gt_amount(event->count);

	*state =
		(struct pool_state){event->start,
				    in_use,
				    reserved > 0 ? reserved : GT_UNKNOWN,
				    reserved >= in_use && reserved ? reserved - in_use : GT_UNKNOWN,
				    0,
				    0};
}

static int keep_change(struct gt_report *report, size_t pool, const struct gt_event *event)
{
	struct gt_tensor_memory *memory = report->tensor_memory;
	struct tensor_change change = {.address = gt_event_integer(event, memory->address_key, 0)};

	if (!memory->changes && !(memory->changes = gt_sorter_create(GT_SORT_BUDGET, report->err)))
		return -1;
	if (!(event->flags & GT_EVENT_FREED)) {
		change.bytes = gt_amount(event->bytes);
		change.padding = GT_MAX(gt_event_integer(event, memory->padding_key, 0), 0);
		change.operator_name = event->name;
		change.line = gt_launch_line(&memory->lines, report->catalog, event);
	}
	return gt_sorter_add(memory->changes, (struct gt_sort_key){(int64_t)pool, event->start},
			     GT_RECORD(change), report->err);
}

static int add_event(struct gt_report *report, const struct gt_event *event)
{
	struct gt_tensor_memory *memory = report->tensor_memory;

	if (!memory->torch) {
		memory->torch = gt_catalog_name(report->catalog, GT_CATEGORY_TORCH_POOL);
		memory->named = gt_catalog_name(report->catalog, GT_CATEGORY_NAMED_POOL);
		memory->address_key = gt_catalog_name(report->catalog, GT_TENSOR_ADDRESS_KEY);
		memory->padding_key = gt_catalog_name(report->catalog, GT_TENSOR_PADDING_KEY);
		memory->reserved_key = gt_catalog_name(report->catalog, GT_TENSOR_RESERVED_KEY);
	}
	if (event->category != memory->torch && event->category != memory->named)
		return 0;
	struct tensor_pool *pool =
		gt_map_row(&memory->pool_positions, event->process,
			   (uint64_t)event->category << 32 | (uint32_t)event->device,
			   &memory->pools, {event->process, event->device, event->category},
			   .at = {{.time = INT64_MIN}, {.time = INT64_MIN}},
			   .most_reserved = GT_UNKNOWN, .refused_bytes = GT_UNKNOWN);

	if (!pool)
		return gt_fail_memory(report->err);
	int64_t reserved = gt_event_integer(event, memory->reserved_key, 0);
	struct pool_state *peak = &pool->at[AT_PEAK];

	if (reserved > 0)
		pool->most_reserved = GT_MAX(pool->most_reserved, reserved);
	if (peak->time == INT64_MIN || gt_amount(event->count) > peak->in_use ||
	    (gt_amount(event->count) == peak->in_use && event->start < peak->time))
		note_moment(peak, event, reserved);
	if (!(event->flags & GT_EVENT_FAILED))
		return keep_change(report, pool - memory->pools.items, event);
	pool->refusals++;
	if (event->start > pool->at[AT_REFUSAL].time) {
		note_moment(&pool->at[AT_REFUSAL], event, reserved);
		pool->refused_bytes = gt_amount(event->bytes);
	}
	return 0;
}

static bool apply(struct live_tensors *live, const struct tensor_change *change)
{
	uint64_t position = gt_map_get(&live->positions, change->address, 0);

	if (change->bytes) {
		struct tensor_change *tensor =
			gt_map_row(&live->positions, change->address, 0, &live->all, .bytes = 0);

		if (tensor)
			*tensor = *change;
		return tensor;
	}
	if (position) {
		struct tensor_change last = live->all.items[--live->all.count];

		live->all.items[position - 1] = last;
		gt_map_set(&live->positions, last.address, 0, position);
		gt_map_remove(&live->positions, change->address, 0);
	}
	return true;
}

static bool list_holders(struct gt_report *report, struct tensor_pool *pool,
			 enum tensor_moment moment, const struct live_tensors *live)
{
	__auto_type holders = &report->tensor_memory->holders[moment];
	struct pool_state *state = &pool->at[moment];
	struct tensor_holder *holder = NULL;
	struct gt_map positions = {0};
	size_t first = holders->count, count = 0;
	int64_t known = 0;

	for (; count < live->all.count; count++) {
		const struct tensor_change *tensor = &live->all.items[count];

		if (!(holder = gt_map_row(&positions, tensor->operator_name, tensor->line, holders,
					  pool->identity, .operator_name = tensor->operator_name,
					  .line = tensor->line)))
			break;
		gt_accumulate(&holder->bytes, tensor->bytes);
		gt_accumulate(&known, tensor->bytes);
		gt_accumulate(&state->padding, tensor->padding);
		holder->tensors++;
		holder->largest = GT_MAX(holder->largest, tensor->bytes);
	}
	gt_map_finish(&positions);
	state->tensors = known < state->in_use ? GT_UNKNOWN : (int64_t)count;
	if (known < state->in_use) {
		if (!(holder = gt_array_push(holders)))
			return false;
		*holder = (struct tensor_holder){
			pool->identity,
			.line = gt_catalog_name(report->catalog, "(before this part of the run)"),
			.bytes = state->in_use - known, .tensors = GT_UNKNOWN,
			.largest = GT_UNKNOWN};
		state->padding = GT_UNKNOWN;
	}
	for (size_t i = first; i < holders->count; i++)
		holders->items[i].share = gt_share(holders->items[i].bytes, state->in_use);
	return count == live->all.count;
}

/* `*next` is the first change that has not been taken, if `*status` is 1. */
static void follow_pool(struct gt_report *report, size_t index, struct gt_sorted *next, int *status)
{
	struct gt_tensor_memory *memory = report->tensor_memory;
	struct tensor_pool *pool = &memory->pools.items[index];
	bool refusal_first = pool->at[AT_REFUSAL].time < pool->at[AT_PEAK].time;
	struct live_tensors live = {0};

	while (*status > 0 && next->key.major < (int64_t)index)
		*status = gt_sorter_next(memory->changes, next, report->err);
	for (int i = 0; i < MOMENTS; i++) {
		enum tensor_moment moment = i ^ refusal_first;

		while (*status > 0 && next->key.major == (int64_t)index &&
		       next->key.minor <= pool->at[moment].time)
			*status = apply(&live, next->bytes)
					  ? gt_sorter_next(memory->changes, next, report->err)
					  : gt_fail_memory(report->err);
		if (*status >= 0 && pool->at[moment].time != INT64_MIN &&
		    !list_holders(report, pool, moment, &live))
			*status = gt_fail_memory(report->err);
	}
	free(live.all.items);
	gt_map_finish(&live.positions);
}

/* Does nothing the second time. */
static int find_holders(struct gt_report *report)
{
	struct gt_tensor_memory *memory = report->tensor_memory;
	struct gt_sorted next;
	int status = memory->changes ? gt_sorter_next(memory->changes, &next, report->err) : 0;

	for (size_t i = 0; status >= 0 && i < memory->pool_positions.count; i++)
		if (!(report->purposes & GT_FOR_SUMMARY) || memory->pools.items[i].refusals)
			follow_pool(report, i, &next, &status);
	gt_sorter_destroy(memory->changes);
	memory->changes = NULL;
	gt_map_finish(&memory->pool_positions);
	return GT_MIN(status, 0);
}

static void renumber(struct gt_team_part *part, struct pool_identity *identity)
{
	identity->process = gt_part_process(part, identity->process);
	identity->category = gt_part_name(part, identity->category);
}

static void exchange(struct gt_report *report, struct gt_team_part *part)
{
	struct gt_tensor_memory *memory = report->tensor_memory;

	if (find_holders(report) < 0)
		part->status = -1;
	for (struct tensor_pool *pool; (pool = gt_part_array(part, memory->pools));) {
		renumber(part, &pool->identity);
		gt_part_store(part, gt_array_push(&memory->pools), *pool);
	}
	for (int i = 0; i < MOMENTS; i++) {
		for (struct tensor_holder *row; (row = gt_part_array(part, memory->holders[i]));) {
			renumber(part, &row->identity);
			row->operator_name = gt_part_name(part, row->operator_name);
			row->line = gt_part_name(part, row->line);
			gt_part_store(part, gt_array_push(&memory->holders[i]), *row);
		}
	}
}

static gt_name label(struct gt_report *report, struct pool_identity pool)
{
	return gt_pool_label(report->catalog, pool.process, pool.device, pool.category,
			     report->catalog->processes.count > 1);
}

static int highest_peak_first(const void *left, const void *right)
{
	const struct tensor_pool *a = left, *b = right;

	return gt_compare(b->at[AT_PEAK].in_use, a->at[AT_PEAK].in_use)
		       ?: gt_compare(a->identity.process, b->identity.process)
				  ?: gt_compare(a->identity.device, b->identity.device);
}

static int largest_first(const void *left, const void *right, void *catalog)
{
	const struct tensor_holder *a = left, *b = right;
	const gt_name names[][2] = {
		{a->pool, b->pool}, {a->line, b->line}, {a->operator_name, b->operator_name}};
	int order = gt_compare(b->bytes, a->bytes);

	for (size_t i = 0; !order && i < GT_COUNT_OF(names); i++)
		order = strcmp(gt_catalog_text(catalog, names[i][0]).bytes,
			       gt_catalog_text(catalog, names[i][1]).bytes);
	return order;
}

/* Of the pool that ran out last. */
static gt_name describe_refusal(struct gt_report *report)
{
	const struct gt_tensor_memory *memory = report->tensor_memory;
	const struct tensor_pool *last = NULL;

	for (size_t i = 0; i < memory->pools.count; i++)
		if (memory->pools.items[i].at[AT_REFUSAL].time >
		    (last ? last->at[AT_REFUSAL].time : INT64_MIN))
			last = &memory->pools.items[i];
	if (!last)
		return 0;
	const struct pool_state *state = &last->at[AT_REFUSAL];

	return gt_name_printf(
		report->catalog, "%s had no room for %s, with %s in tensors and %s in free blocks",
		gt_catalog_text(report->catalog, last->name).bytes,
		gt_label_bytes(last->refused_bytes).text, gt_label_bytes(state->in_use).text,
		gt_label_bytes(GT_MAX(state->cached, 0)).text);
}

static int write_tables(struct gt_report *report)
{
	struct gt_tensor_memory *memory = report->tensor_memory;

	if (find_holders(report) < 0)
		return -1;
	for (size_t i = 0; i < memory->pools.count; i++) {
		struct tensor_pool *pool = &memory->pools.items[i];
		const struct pool_state *peak = &pool->at[AT_PEAK];

		pool->name = label(report, pool->identity);
		pool->waste = peak->padding == GT_UNKNOWN ? GT_UNKNOWN : peak->cached;
		if (pool->waste != GT_UNKNOWN)
			gt_accumulate(&pool->waste, peak->padding);
	}
	gt_array_sort(&memory->pools, highest_peak_first);
	for (int i = 0; i < MOMENTS; i++) {
		for (size_t k = 0; k < memory->holders[i].count; k++)
			memory->holders[i].items[k].pool =
				label(report, memory->holders[i].items[k].identity);
		gt_array_sort_with(&memory->holders[i], largest_first, report->catalog);
	}
	gt_name refusal = describe_refusal(report);

	if (refusal)
		gt_document_line(&report->document, "out of memory: %s",
				 gt_catalog_text(report->catalog, refusal).bytes);
	gt_document_add(&report->document,
			(struct gt_table){"out_of_memory", "Who held the memory when it ran out",
					  .columns = holder_columns,
					  GT_ROWS(memory->holders[AT_REFUSAL])});
	gt_document_add(&report->document,
			(struct gt_table){"tensor_pools", "Tensors' memory at its peak",
					  .columns = pool_columns, GT_ROWS(memory->pools)});
	gt_document_add(&report->document,
			(struct gt_table){"peak_tensors", "Who held the memory at the peak",
					  .columns = holder_columns,
					  GT_ROWS(memory->holders[AT_PEAK])});
	return 0;
}

static void finish(struct gt_report *report)
{
	struct gt_tensor_memory *memory = report->tensor_memory;

	free(memory->pools.items);
	for (int i = 0; i < MOMENTS; i++)
		free(memory->holders[i].items);
	gt_map_finish(&memory->pool_positions);
	gt_map_finish(&memory->lines.by_stacks);
	gt_sorter_destroy(memory->changes);
}

const struct gt_analysis gt_tensor_memory_analysis = {
	.purposes = GT_FOR_REPORT | GT_FOR_SUMMARY,
	.state_size = sizeof(struct gt_tensor_memory),
	.kinds = GT_KIND_BIT(GT_EVENT_ALLOCATION),
	.add_event = add_event,
	.exchange = exchange,
	.write = write_tables,
	.finish = finish,
};
