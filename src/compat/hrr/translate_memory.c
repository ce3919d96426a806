#include "compat/hrr/translation.h"
#include "replay/box.h"
#include "replay/walk.h"

#include <inttypes.h>
#include <stdlib.h>

/* An archive loses the pitch that hipMallocPitch chose. This is the one that it always chooses. */
#define PITCH_ALIGNMENT 256
#define UNKNOWN_MEMORY "it uses memory that no call in the archive allocated"

static bool is_none(struct gt_hrr_hash hash)
{
	return !hash.low && !hash.high;
}

static struct gt_box box_of(const struct gt_hrr_call *call, struct gt_hrr_place place)
{
	return (struct gt_box){{place.address, place.row_pitch, place.slice_pitch},
			       {call->width, call->height, call->depth}};
}

static bool is_known(const struct gt_hrr_translation *it, struct gt_box box)
{
	return gt_box_span(box) &&
	       gt_memory_covers(&it->memory, box.place.address, gt_box_span(box));
}

/* Makes `it->tail` the payload of a blob's rows. `host` has the pitches that the blob may keep. */
static int load_rows(struct gt_hrr_translation *it, struct gt_hrr_hash hash, struct gt_box host)
{
	uint64_t size = gt_extent_size(host.extent);

	GT_TRY(gt_hrr_fetch(it, GT_HRR_BLOBS, hash));
	bool is_packed = gt_extent_is_plain(host.extent) || it->file.size == size ||
			 it->folder->events.flags & GT_HRR_PACKED_ROWS;

	host.place.address = 0;
	uint64_t needed = is_packed ? size : gt_box_span(host);

	if (!needed || it->file.size < needed)
		return gt_fail(
			it->err,
			"its blob has %zu bytes, too few for its rows; copy the archive again",
			it->file.size);
	it->rows.size = it->tail.size = 0;
	for (uint64_t z = 0; !is_packed && z < host.extent.depth; z++)
		for (uint64_t y = 0; y < host.extent.height; y++)
			gt_buffer_append(&it->rows,
					 it->file.data + z * host.place.slice_pitch +
						 y * host.place.row_pitch,
					 host.extent.width);
	if (it->rows.failed)
		return gt_fail_memory(it->err);
	gt_payload_add(&it->tail, it->out.writer, is_packed ? it->file.data : it->rows.data, size);
	return 0;
}

static int upload(struct gt_hrr_translation *it, uint64_t stream, struct gt_box to,
		  struct gt_box host, struct gt_hrr_hash hash)
{
	GT_TRY(load_rows(it, hash, host));
	gt_hrr_emit(it, (struct gt_op){GT_OP_UPLOAD, .tail = {it->tail.data, it->tail.size},
				       .upload = {stream, to.place, .extent = to.extent}});
	return 0;
}

int gt_hrr_restore(struct gt_hrr_translation *it, uint64_t stream, uint64_t address, uint64_t size,
		   struct gt_hrr_hash hash)
{
	struct gt_box box = gt_box_of_range(address, size);

	if (is_none(hash) || !size)
		return 0;
	return is_known(it, box) ? upload(it, stream, box, box, hash)
				 : gt_hrr_leave_out(it, UNKNOWN_MEMORY);
}

/* Registered memory keeps the hash of its content, in case kernels reach it at another address. */
static int place(struct gt_hrr_translation *it, struct gt_op op, struct gt_hrr_hash content)
{
	uint64_t address = op.allocate.address, size = op.allocate.size;
	struct gt_allocation *allocation;

	if (!size)
		return 0;
	if (!address || address > INT64_MAX || size > GT_WALK_ALLOCATION_SIZE_LIMIT)
		return gt_fail(it->err, "%" PRIu64 " bytes cannot lie at %#" PRIx64, size, address);
	while ((allocation = gt_memory_overlap(&it->memory, address, size)))
		gt_memory_remove(&it->memory, allocation);
	allocation = gt_memory_add(&it->memory, &op, address, size);
	if (!allocation || !(allocation->user = malloc(sizeof(content))))
		return gt_fail_memory(it->err);
	memcpy(allocation->user, &content, sizeof(content));
	gt_hrr_emit(it, op);
	return gt_hrr_restore(it, GT_STREAM_HOST, address, size, content);
}

/* Memory that is allocated inside a capture is simply there from then on. */
static uint64_t ordering_stream(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	return call->has_stream && !gt_hrr_graph_of(it, call) ? gt_hrr_stream(it, call->stream)->id
							      : GT_STREAM_HOST;
}

int gt_hrr_allocate(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	struct gt_op op = {GT_OP_ALLOCATE, .allocate = {call->to.address, .size = call->width}};

	op.allocate.device = call->has_stream ? gt_hrr_stream(it, call->stream)->device
					      : gt_hrr_current_device(it);
	op.allocate.stream = ordering_stream(it, call);
	if (call->action == GT_HRR_ALLOCATE_PITCHED)
		op.allocate.size = (call->width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT *
				   PITCH_ALIGNMENT * call->height;
	else if (call->action == GT_HRR_ALLOCATE_MANAGED)
		op.allocate.kind = GT_MEMORY_SHARED;
	else if (call->action != GT_HRR_ALLOCATE)
		op.allocate.kind = GT_MEMORY_HOST;
	return place(it, op, call->data);
}

static void release(struct gt_hrr_translation *it, uint64_t address, uint64_t stream)
{
	struct gt_allocation *allocation = gt_memory_find(&it->memory, address);

	if (!allocation || allocation->address != address)
		return;
	gt_memory_remove(&it->memory, allocation);
	gt_hrr_emit(it, (struct gt_op){GT_OP_FREE, .free = {address, stream}});
}

int gt_hrr_find_device_pointer(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	struct gt_allocation *host = gt_memory_find(&it->memory, call->from.address);

	if (!host || call->to.address == call->from.address)
		return 0;
	struct gt_hrr_hash content = *(struct gt_hrr_hash *)host->user;
	struct gt_op moved = host->op;

	moved.allocate.address += call->to.address - call->from.address;
	gt_hrr_set(it, GT_HRR_DEVICE_POINTER, host->address, moved.allocate.address);
	release(it, host->address, GT_STREAM_HOST);
	return place(it, moved, content);
}

int gt_hrr_free(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	uint64_t moved = gt_hrr_get(it, GT_HRR_DEVICE_POINTER, call->to.address);

	gt_hrr_set(it, GT_HRR_DEVICE_POINTER, call->to.address, 0);
	if (!call->has_stream || !gt_hrr_graph_of(it, call))
		release(it, moved ? moved : call->to.address, ordering_stream(it, call));
	return 0;
}

/* Without its expected bytes, the check counts as skipped. */
static void read_back(struct gt_hrr_translation *it, uint64_t stream, struct gt_box from,
		      struct gt_box host, struct gt_hrr_hash expected)
{
	uint64_t check = ++it->last_id;

	gt_hrr_emit(it, (struct gt_op){GT_OP_READBACK,
				       .readback = {stream, from.place, from.extent, check}});
	if (is_none(expected))
		return;
	if (load_rows(it, expected, host) < 0)
		gt_tape_writer_note(it->out.writer, GT_NOTE_INCOMPLETE, it->err->message);
	else
		gt_hrr_emit(it,
			    (struct gt_op){GT_OP_EXPECT, .tail = {it->tail.data, it->tail.size},
					   .expect = {check, gt_extent_size(from.extent), true}});
}

static void wait_unless_async(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	if (!call->graph && (!call->has_stream || it->record->api == GT_HRR_hipMemcpyWithStream))
		gt_hrr_emit(it, (struct gt_op){GT_OP_SYNC,
					       .sync = {GT_OBJECT_STREAM,
							gt_hrr_stream(it, call->stream)->id}});
}

static void copy_inside(struct gt_hrr_translation *it, const struct gt_hrr_call *call,
			struct gt_box to, struct gt_box from)
{
	gt_hrr_submit(it, call,
		      (struct gt_op){GT_OP_COPY, .copy = {gt_hrr_stream(it, call->stream)->id,
							  to.place, from.place, to.extent}});
}

/* A graph reads its source at each launch; the archive has what that held when it was captured. */
static int copy_in_graph(struct gt_hrr_translation *it, const struct gt_hrr_call *call,
			 struct gt_box to, struct gt_box from)
{
	if (!is_known(it, to) || !is_known(it, from))
		return call->kind == GT_HRR_DEVICE_TO_HOST ? 0
							   : gt_hrr_leave_out(it, UNKNOWN_MEMORY);
	copy_inside(it, call, to, from);
	if (call->kind == GT_HRR_HOST_TO_DEVICE && !is_none(call->data))
		return upload(it, GT_STREAM_HOST, from, from, call->data);
	return 0;
}

int gt_hrr_copy(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	struct gt_box to = box_of(call, call->to), from = box_of(call, call->from);
	uint64_t stream = gt_hrr_stream(it, call->stream)->id;
	bool knows_to = is_known(it, to), knows_from = is_known(it, from);
	int status = 0;

	if (!call->width || !call->height || !call->depth)
		return 0;
	if (gt_hrr_graph_of(it, call))
		return copy_in_graph(it, call, to, from);
	if (call->kind == GT_HRR_HOST_TO_DEVICE && knows_to && !is_none(call->data))
		status = upload(it, stream, to, from, call->data);
	else if (call->kind == GT_HRR_DEVICE_TO_HOST && knows_from)
		read_back(it, stream, from, to, call->expected);
	else if (knows_to && knows_from)
		copy_inside(it, call, to, from);
	else if (knows_to)
		return gt_hrr_leave_out(it, "the archive does not hold the data that it copied");
	else if (call->kind != GT_HRR_HOST_TO_HOST && call->kind != GT_HRR_BY_ADDRESS)
		return gt_hrr_leave_out(it, UNKNOWN_MEMORY);
	wait_unless_async(it, call);
	return status;
}

int gt_hrr_fill(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	struct gt_box to = box_of(call, call->to);

	if (!call->width || !call->height || !call->depth)
		return 0;
	if (!is_known(it, to))
		return gt_hrr_leave_out(it, UNKNOWN_MEMORY);
	gt_hrr_submit(
		it, call,
		(struct gt_op){GT_OP_FILL, .tail = {(const char *)&call->value, call->value_size},
			       .fill = {gt_hrr_stream(it, call->stream)->id, to.place, to.extent}});
	wait_unless_async(it, call);
	return 0;
}
