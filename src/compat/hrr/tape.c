#include "compat/hrr/archive.h"

#include "import/io/span.h"
#include "replay/box.h"
#include "replay/pointers.h"
#include "tape/contents.h"

#include <inttypes.h>
#include <stdlib.h>

/* hipMemcpyKind */
enum copy_kind {
	HOST_TO_DEVICE = 1,
	DEVICE_TO_HOST,
	DEVICE_TO_DEVICE,
};

static void add_pointer(void *context, const struct gt_pointer *pointer)
{
	gt_buffer_printf(context, " arg[%zu]", pointer->argument);
	if (pointer->offset)
		gt_buffer_printf(context, "+%zu", pointer->offset);
	gt_buffer_printf(context, "=ptr:0x%" PRIx64, pointer->address);
}

/* A tape does not keep the host's addresses. */
static void describe_copy(struct gt_buffer *out, uint64_t to, uint64_t from,
			  struct gt_extent extent, enum copy_kind kind)
{
	gt_buffer_printf(out, " dst=0x%" PRIx64 " src=0x%" PRIx64 " size=%" PRIu64 " kind=%d", to,
			 from, gt_extent_size(extent), kind);
}

/* Each detail has a space before it. */
static void describe(struct gt_buffer *out, const struct gt_op *op)
{
	if (op->code == GT_OP_ALLOCATE)
		gt_buffer_printf(out, " handle=0x%" PRIx64 " size=%" PRIu64, op->allocate.address,
				 op->allocate.size);
	else if (op->code == GT_OP_FREE)
		gt_buffer_printf(out, " handle=0x%" PRIx64, op->free.address);
	else if (op->code == GT_OP_UPLOAD)
		describe_copy(out, op->upload.to.address, 0, op->upload.extent, HOST_TO_DEVICE);
	else if (op->code == GT_OP_READBACK)
		describe_copy(out, 0, op->readback.from.address, op->readback.extent,
			      DEVICE_TO_HOST);
	else if (op->code == GT_OP_COPY)
		describe_copy(out, op->copy.to.address, op->copy.from.address, op->copy.extent,
			      DEVICE_TO_DEVICE);
	else if (op->code == GT_OP_STREAM)
		gt_buffer_printf(out, " stream=0x%" PRIx64 " flags=0x%" PRIx64 " pri=%" PRId64,
				 op->stream.id, op->stream.flags, op->stream.priority);
	else if (op->code == GT_OP_CODE)
		gt_buffer_printf(out, " mod=0x%" PRIx64, op->code_image.id);
	else if (op->code == GT_OP_DESTROY || op->code == GT_OP_SYNC)
		gt_buffer_printf(out, " handle=0x%" PRIx64,
				 op->code == GT_OP_SYNC ? op->sync.id : op->destroy.id);
	else
		gt_op_describe(out, op);
}

static enum gt_hrr_ending ending_of(const struct gt_tape_process *process)
{
	enum gt_note_kind kind;

	for (size_t i = 0; gt_tape_note(process, i, &kind); i++)
		if (kind == GT_NOTE_INCOMPLETE)
			return process->file->intact_size < process->file->size ? GT_HRR_TORN
										: GT_HRR_NO_TRAILER;
	return GT_HRR_CLEAN;
}

static int read_tape(struct gt_hrr_archive *archive, bool details, gt_hrr_event_fn *deliver,
		     void *context, struct gt_error *err)
{
	struct gt_op_walk walk = {.process = archive->source};
	struct gt_buffer text = {0};
	struct gt_op op;
	int status;

	archive->code_objects = 0;
	while ((status = gt_walk_next(&walk, &op, err)) > 0) {
		struct gt_hrr_event event = {.sequence = walk.index,
					     .thread = op.thread,
					     .time = op.time,
					     .type = op.code,
					     .type_name = gt_op_name(op.code)};

		if (op.code == GT_OP_LAUNCH) {
			event.kernel = gt_span(gt_walk_kernel(&walk, &op)->op.kernel.name);
			memcpy(event.grid, op.launch.grid, sizeof(event.grid));
			memcpy(event.block, op.launch.block, sizeof(event.block));
			event.shared_bytes = op.launch.shared_bytes;
		}
		text.size = 0;
		if (details && op.code == GT_OP_LAUNCH) {
			gt_hrr_describe_launch(&text, &event, op.launch.stream,
					       gt_argument_count(op.tail));
			gt_pointers_of(&walk, &op, add_pointer, &text);
		} else if (details) {
			describe(&text, &op);
		}
		event.details = gt_buffer_string(&text);
		event.details += *event.details == ' ';
		archive->code_objects += op.code == GT_OP_CODE;
		deliver(context, &event);
	}
	archive->blobs = walk.process->blobs.count;
	archive->ending = ending_of(walk.process);
	gt_buffer_finish(&text);
	gt_walk_finish(&walk);
	return status < 0 ? gt_fail(err, "%s: %s", archive->path, err->message) : 0;
}

struct gt_hrr_archive gt_hrr_archive_of_tape(struct gt_tape_process *process, const char *path)
{
	return (struct gt_hrr_archive){.path = path, .read = read_tape, .source = process};
}

static int64_t number_property(const struct gt_tape_process *process, const char *key)
{
	const char *text = gt_tape_property(process, key);

	return text ? strtoll(text, NULL, 10) : 0;
}

/* The first process that is another's parent, or else the first. */
static int64_t owner_of(const struct gt_hrr_process *rows, size_t count)
{
	struct gt_map parents = {0};
	size_t owner = 0;

	for (size_t i = 0; i < count; i++)
		gt_map_put(&parents, rows[i].parent_pid, 0);
	while (owner < count && !gt_map_find(&parents, rows[owner].pid, 0))
		owner++;
	gt_map_finish(&parents);
	return rows[owner < count ? owner : 0].pid;
}

int gt_hrr_print_tape_root(struct gt_tape *tape, const char *path, struct gt_error *err)
{
	size_t count = gt_tape_process_count(tape);
	struct gt_hrr_process *rows = calloc(count + 1, sizeof(*rows));
	int status = rows ? 0 : gt_fail_memory(err);

	for (size_t i = 0; status == 0 && i < count; i++) {
		struct gt_tape_process *process = gt_tape_process(tape, i);
		struct gt_hrr_archive one = gt_hrr_archive_of_tape(process, process->file->path);
		struct gt_hrr_counts counts;

		status = gt_hrr_count(&one, &counts, err);
		rows[i] = (struct gt_hrr_process){number_property(process, "pid"),
						  number_property(process, "parent_pid"),
						  one.ending == GT_HRR_CLEAN,
						  counts.events,
						  one.blobs,
						  one.path};
	}
	if (status == 0)
		gt_hrr_print_root(path, owner_of(rows, count), rows, count);
	free(rows);
	return status;
}
