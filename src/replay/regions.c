#include "replay/regions.h"

#include "replay/declarations.h"
#include "replay/pointers.h"
#include "stream/catalog.h"
#include "tape/collective.h"

#include <stdlib.h>

#define DECLARED_LIMIT 128
/* As the second half of a key: of all the arguments, or of a whole allocation. */
#define WHOLE UINT64_MAX
/* Kernels have taken one allocation for several types. */
#define MIXED GT_NUMBER_TYPES
/* Added to a type that CuPy declares. The next user of its pool's bytes may declare none. */
#define ONLY_OF_TENSORS 256

struct gathering {
	struct gt_pass *pass;
	const struct gt_op *op; /* NULL while tables are followed. */
	struct gt_region_list *list;
	bool failed; /* Out of memory. */
};

/* Of a pointer's declared type. Only a search gives one to a struct's members. */
static uint64_t key_of(uint64_t argument, uint64_t offset)
{
	return offset << 32 | argument;
}

static void describe_kernel(struct gt_pass *pass, const struct gt_op *kernel, struct gt_buffer *out)
{
	struct gt_catalog catalog = {0};

	if (pass->backend->declare) {
		bool was_paused = pass->progress->watchdog_paused;

		/* It may compile. */
		pass->progress->watchdog_paused = true;
		pass->backend->declare(pass->state, kernel->kernel.id, out);
		pass->progress->watchdog_paused = was_paused;
		return;
	}
	gt_name name =
		gt_catalog_demangle(&catalog, gt_catalog_name(&catalog, kernel->kernel.name));

	gt_buffer_text(out, gt_catalog_text(&catalog, name).bytes);
	gt_catalog_finish(&catalog);
}

static int read_declaration(struct gt_pass *pass, const struct gt_op *op)
{
	struct gt_object *kernel = gt_walk_kernel(&pass->walk, op);
	enum gt_number_type types[DECLARED_LIMIT];
	struct gt_buffer text = {0};

	if (gt_map_find(&pass->declared_types, kernel->index, WHOLE))
		return 0;
	if (pass->backend->declare)
		GT_TRY(gt_pass_load_kernel(pass, kernel));
	describe_kernel(pass, &kernel->op, &text);
	size_t count = gt_declared_types(gt_buffer_string(&text), types, DECLARED_LIMIT);
	bool is_kept = gt_map_put(&pass->declared_types, kernel->index, WHOLE);

	gt_buffer_finish(&text);
	/* Arguments that were packed into one match no parameter. */
	if (count == gt_argument_count(op->tail))
		for (size_t i = 0; i < GT_MIN(count, DECLARED_LIMIT); i++)
			is_kept &= gt_map_set(&pass->declared_types, kernel->index, i, types[i]);
	count = gt_cupy_types(kernel->op.kernel.name, types, DECLARED_LIMIT);
	for (size_t i = 0; i < count; i++)
		is_kept &= gt_map_set(&pass->declared_types, kernel->index, i,
				      types[i] + ONLY_OF_TENSORS);
	return is_kept ? 0 : gt_fail_memory(pass->err);
}

static enum gt_number_type type_of_element(uint32_t element)
{
	static const enum gt_number_type types[] = {
		[GT_ELEMENT_FLOAT16] = GT_NUMBER_FLOAT16,
		[GT_ELEMENT_BFLOAT16] = GT_NUMBER_BFLOAT16,
		[GT_ELEMENT_FLOAT32] = GT_NUMBER_FLOAT32,
		[GT_ELEMENT_FLOAT64] = GT_NUMBER_FLOAT64,
		[GT_ELEMENT_FLOAT8_E5M2] = GT_NUMBER_E5M2,
		[GT_ELEMENT_FLOAT8_E4M3] = GT_NUMBER_E4M3,
	};

	return element < GT_COUNT_OF(types) ? types[element] : GT_UNTYPED;
}

static enum gt_number_type type_of_input(const struct gt_op *op, const struct gt_region *region)
{
	const struct gt_launch_tensor *inputs;

	for (size_t i = 0, count = gt_launch_tensors(op->tail, &inputs); i < count; i++)
		if (inputs[i].address - region->address < region->size)
			return type_of_element(inputs[i].element);
	return GT_UNTYPED;
}

/* Under which learnt types are kept. A sub-buffer's are its parent's. */
static uint64_t owner_of(const struct gt_tensor *tensor, const struct gt_allocation *allocation)
{
	return tensor && !(tensor->flags & GT_TENSOR_VIEW) ? 2 * tensor->ordinal + 1
							   : 2 * allocation->ordinal + 2;
}

enum gt_number_type gt_type_at(const struct gt_pass *pass, struct gt_range range)
{
	const struct gt_tensor *tensor = gt_tensors_find(&pass->walk.tensors, range.address);
	const struct gt_allocation *in = gt_memory_find(&pass->walk.memory, range.address);
	uint64_t type = tensor ? gt_number_type_named(tensor->type) : GT_UNTYPED;

	if (!in)
		return GT_UNTYPED;
	if (tensor && !(tensor->flags & GT_TENSOR_VIEW) &&
	    range.size > gt_tensor_end(tensor) - range.address)
		return GT_UNTYPED;
	const uint64_t *learnt =
		gt_map_find(&pass->learnt_types, owner_of(tensor, in), range.address);

	if (!type && learnt && range.size <= *learnt >> 8)
		type = *learnt & 255;
	else if (!type)
		type = gt_map_get(&pass->learnt_types, owner_of(tensor, in), WHOLE) % MIXED;
	size_t width = gt_number_formats[type].width;

	return range.address % width || range.size % width ? GT_UNTYPED : type;
}

static bool learn_range(struct gt_pass *pass, uint64_t owner, const struct gt_region *region)
{
	return gt_map_set(&pass->learnt_types, owner, region->address,
			  region->size << 8 | region->type);
}

static enum gt_number_type declared_type(const struct gathering *gathering,
					 const struct gt_pointer *pointer)
{
	const struct gt_pass *pass = gathering->pass;
	uint64_t type =
		gt_map_get(&pass->declared_types, gt_walk_kernel(&pass->walk, gathering->op)->index,
			   key_of(pointer->argument, pointer->offset));

	return type < ONLY_OF_TENSORS || gt_tensors_find(&pass->walk.tensors, pointer->address)
		       ? type % ONLY_OF_TENSORS
		       : GT_UNTYPED;
}

/* Where only a pointer was passed, its type is taken for the whole region's until another kernel
 * says otherwise. */
static void learn_from_kernel(struct gathering *gathering, const struct gt_pointer *pointer,
			      uint64_t owner, struct gt_region *region)
{
	struct gt_pass *pass = gathering->pass;
	enum gt_number_type type = owner & 1 ? type_of_input(gathering->op, region) : GT_UNTYPED;

	if (!type)
		type = declared_type(gathering, pointer);
	/* So is a pool used, whose parts need not have one type. */
	if (!type && !(owner & 1) && pointer->address != region->address)
		type = MIXED;
	uint64_t *whole = type ? gt_map_put(&pass->learnt_types, owner, WHOLE) : NULL;

	if (!whole) {
		gathering->failed |= type != GT_UNTYPED;
		return;
	}
	*whole = !*whole || *whole == type ? type : MIXED;
	region->type = pointer->size ? type : *whole % MIXED;
	gathering->failed |= !learn_range(pass, owner, region);
}

/* The part of a buffer round an address in which no tensor is known. */
static struct gt_region between_tensors(const struct gt_op_walk *walk,
					const struct gt_allocation *in, uint64_t address)
{
	struct gt_allocation *const *live = walk->memory.live.items;
	size_t low, high;

	gt_memory_buffer_of(&walk->memory, in, &low, &high);
	uint64_t first = live[low]->address, end = gt_allocation_end(live[high]);

	gt_tensor_list_narrow(&walk->tensors.live, address, &first, &end);
	gt_tensor_list_narrow(&walk->tensors.in_graph, address, &first, &end);
	return (struct gt_region){first, first < end ? end - first : 0, GT_UNTYPED};
}

static struct gt_reached *add(struct gathering *gathering, struct gt_region region,
			      const struct gt_tensor *tensor, const struct gt_allocation *in)
{
	struct gt_reached *reached = gt_array_push(gathering->list);
	/* What was allocated during a capture is written by the graph, under another identity. */
	bool is_graphs_result = tensor && tensor->flags & GT_TENSOR_CAPTURED &&
				!gt_tensors_in_graph(&gathering->pass->walk.tensors, tensor);
	bool had_meaning = gt_allocation_is_global(in) || is_graphs_result ||
			   (tensor ? tensor->flags & GT_TENSOR_RESTORED : in->tensor_flags != 0);

	gathering->failed |= !reached;
	if (reached)
		*reached = (struct gt_reached){region, had_meaning ? 0 : owner_of(tensor, in),
					       .argument = -1};
	return reached;
}

static void add_pointer(void *context, const struct gt_pointer *pointer)
{
	struct gathering *gathering = context;
	const struct gt_op_walk *walk = &gathering->pass->walk;
	const struct gt_allocation *in = pointer->allocation;
	const struct gt_tensor *tensor = gt_tensors_find(&walk->tensors, pointer->address);
	struct gt_region region = {pointer->address, pointer->size, GT_UNTYPED};

	if (!in || (!tensor && !pointer->size &&
		    (in->tensor_flags & (GT_TENSOR_WHOLE_POOL | GT_TENSOR_CAPTURED)) ==
			    GT_TENSOR_WHOLE_POOL))
		return;
	if (pointer->size)
		region.size = GT_MIN(region.size, gt_allocation_end(in) - region.address);
	else if (tensor)
		region = (struct gt_region){tensor->address,
					    tensor->used ? GT_MIN(tensor->used, tensor->size)
							 : tensor->size,
					    GT_UNTYPED};
	else
		region = between_tensors(walk, in, pointer->address);
	if (!region.size)
		return;
	region.type = gt_type_at(gathering->pass, (struct gt_range){region.address, region.size});
	if (gathering->op && (!pointer->object || declared_type(gathering, pointer)) &&
	    !(tensor && *tensor->type) && (tensor || pointer->size || !in->tensor_flags))
		learn_from_kernel(gathering, pointer, owner_of(tensor, in), &region);
	for (size_t i = 0; i < gathering->list->count; i++) {
		struct gt_region *known = &gathering->list->items[i].region;

		if (known->address == region.address && known->size == region.size) {
			known->type = region.type;
			return;
		}
	}
	struct gt_reached *reached = add(gathering, region, tensor, in);

	if (reached && gathering->op) {
		reached->argument = (int32_t)pointer->argument;
		reached->offset = pointer->offset;
	}
}

static void add_handles(struct gathering *gathering, const struct gt_op *op)
{
	struct gt_box values;

	if (!gt_box_of_handles(op, &values))
		return;
	struct gt_reached *reached = gt_array_push(gathering->list);

	gathering->failed |= !reached;
	if (reached)
		*reached =
			(struct gt_reached){{values.place.address, values.extent.width, GT_UNTYPED},
					    .argument = -1,
					    .is_watched = true};
}

static int add_launch(struct gathering *gathering, const struct gt_op *op)
{
	const struct gt_op_walk *walk = &gathering->pass->walk;
	uint64_t code = gt_walk_kernel(walk, op)->op.kernel.code;

	GT_TRY(read_declaration(gathering->pass, op));
	gt_pointers_of(walk, op, add_pointer, gathering);
	add_handles(gathering, op);
	if (!gt_walk_object(walk, GT_OBJECT_CODE, code)->global_count)
		return 0;
	for (size_t i = 0; i < walk->memory.live.count; i++) {
		const struct gt_allocation *in = walk->memory.live.items[i];

		if (gt_allocation_is_global(in) && in->op.global.code == code)
			add(gathering, (struct gt_region){in->address, in->size, GT_UNTYPED}, NULL,
			    in);
	}
	return 0;
}

/* A box with gaps is its whole span, and so may be read as well. */
static void add_box(struct gathering *gathering, struct gt_box box, bool is_written)
{
	struct gt_pass *pass = gathering->pass;
	struct gt_range span = {box.place.address, gt_box_span(box)};
	const struct gt_allocation *in = gt_memory_find(&pass->walk.memory, span.address);
	const struct gt_tensor *tensor = gt_tensors_find(&pass->walk.tensors, span.address);
	struct gt_region region = {span.address, span.size, gt_type_at(pass, span)};
	struct gt_reached *reached = in ? add(gathering, region, tensor, in) : NULL;

	if (!reached)
		return;
	reached->is_overwritten = is_written && span.size == gt_extent_size(box.extent);
	if (gathering->list->count == 2 &&
	    (!region.type || gt_allocation_kind(in) == GT_MEMORY_HOST)) {
		reached->region.type = gathering->list->items[0].region.type;
		gathering->failed |= !learn_range(pass, owner_of(tensor, in), &reached->region);
	}
}

/* Single bytes may stand for anything. */
static enum gt_number_type type_of_collective(uint64_t type)
{
	static const enum gt_number_type whole[] = {GT_UNTYPED,	     GT_UNTYPED,
						    GT_NUMBER_INT32, GT_NUMBER_UINT32,
						    GT_NUMBER_INT64, GT_NUMBER_UINT64};

	return type < GT_COUNT_OF(whole) ? whole[type]
					 : type_of_element(gt_collective_element(type));
}

/* As a kernel's declaration does, it gives a type to memory that begins with its buffer. */
static void learn_from_collective(struct gathering *gathering, struct gt_range range)
{
	struct gt_pass *pass = gathering->pass;
	const struct gt_allocation *in = gt_memory_find(&pass->walk.memory, range.address);
	const struct gt_tensor *tensor = gt_tensors_find(&pass->walk.tensors, range.address);
	struct gt_region region = {range.address, range.size,
				   type_of_collective(gathering->op->collective.type)};

	if (!region.size || !region.type)
		return;
	gathering->failed |= !learn_range(pass, owner_of(tensor, in), &region);
	if (range.address != (tensor ? tensor->address : in->tensor_flags ? 0 : in->address))
		return;
	uint64_t *whole = gt_map_put(&pass->learnt_types, owner_of(tensor, in), WHOLE);

	gathering->failed |= !whole;
	if (whole)
		*whole = !*whole || *whole == region.type ? region.type : MIXED;
}

int gt_regions_of(struct gt_pass *pass, const struct gt_op *op, struct gt_region_list *list)
{
	struct gathering gathering = {pass, op, list, false};
	struct gt_box written;

	list->count = 0;
	if (op->code == GT_OP_LAUNCH)
		GT_TRY(add_launch(&gathering, op));
	if (op->code == GT_OP_COPY)
		add_box(&gathering, (struct gt_box){op->copy.from, op->copy.extent}, false);
	if (op->code == GT_OP_READBACK)
		add_box(&gathering, (struct gt_box){op->readback.from, op->readback.extent}, false);
	if (op->code == GT_OP_CONDITION)
		add_box(&gathering, gt_box_of_condition(op), false);
	if (op->code == GT_OP_COLLECTIVE) {
		struct gt_collective_bytes sizes =
			gt_collective_sizes(op, gt_walk_communicator(&pass->walk, op));

		learn_from_collective(&gathering,
				      (struct gt_range){op->collective.from, sizes.read});
		learn_from_collective(&gathering,
				      (struct gt_range){op->collective.to, sizes.written});
	}
	if (gt_box_written(op, &written))
		add_box(&gathering, written, true);
	return gathering.failed ? gt_fail_memory(pass->err) : 0;
}

int gt_regions_follow(struct gt_pass *pass, struct gt_region_list *list)
{
	struct gathering gathering = {pass, NULL, list, false};

	for (size_t i = 0; !gathering.failed && i < list->count; i++) {
		struct gt_region table = list->items[i].region;

		if (!gt_region_may_be_table(&table))
			continue;
		GT_TRY(gt_pass_read_range(pass, table.address, pass->scratch, table.size));
		for (size_t at = -table.address & 7; at + 8 <= table.size; at += 8) {
			struct gt_pointer pointer = {0};

			memcpy(&pointer.address, pass->scratch + at, 8);
			pointer.allocation = gt_pointer_target(&pass->walk.memory, pointer.address);
			if (pointer.allocation)
				add_pointer(&gathering, &pointer);
		}
	}
	return gathering.failed ? gt_fail_memory(pass->err) : 0;
}

int gt_regions_declare(struct gt_pass *pass, const struct gt_op *op,
		       const struct gt_reached *reached, enum gt_number_type type)
{
	if (!gt_map_set(&pass->declared_types, gt_walk_kernel(&pass->walk, op)->index,
			key_of(reached->argument, reached->offset), type))
		return gt_fail_memory(pass->err);
	return gt_regions_learn(pass, op);
}

int gt_regions_learn(struct gt_pass *pass, const struct gt_op *op)
{
	struct gt_region_list list = {0};
	int status = gt_regions_of(pass, op, &list);

	free(list.items);
	return status;
}
