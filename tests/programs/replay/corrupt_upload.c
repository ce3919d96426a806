/* corrupt_upload TAPE OUT: copies a recording with one bit of its first upload flipped. The copy is
 * a sound tape, so only a replay's comparison can tell. */
#include "replay/box.h"

#include <stdio.h>
#include <stdlib.h>

static uint64_t payload_size(const struct gt_op *op)
{
	if (op->code == GT_OP_UPLOAD)
		return gt_extent_size(op->upload.extent);
	if (op->code == GT_OP_EXPECT)
		return op->expect.has_data ? op->expect.size : 0;
	return op->code == GT_OP_CODE ? op->code_image.size : 0;
}

static int copy_operations(struct gt_tape_process *process, struct gt_op_writer *out,
			   struct gt_error *err)
{
	struct gt_op_reader *reader = gt_op_reader_open(process, err);
	struct gt_buffer data = {0}, tail = {0};
	bool is_corrupted = false;
	struct gt_op op;
	int status = -1;

	while (reader && (status = gt_op_read(reader, &op, err)) > 0) {
		uint64_t size = payload_size(&op);
		char *bytes = gt_buffer_reserve(&data, size);

		for (size_t i = 0; i < gt_payload_pieces(size); i++)
			if (gt_payload_read(process, op.tail, size, i, bytes + i * GT_BLOB_LIMIT,
					    err) < 0)
				abort();
		if (op.code == GT_OP_UPLOAD && !is_corrupted)
			bytes[size / 2] ^= 1;
		is_corrupted |= op.code == GT_OP_UPLOAD;
		if (size) {
			tail.size = 0;
			gt_payload_add(&tail, out->writer, bytes, size);
			op.tail = (struct gt_text){tail.data, tail.size};
		}
		gt_op_write(out, &op);
	}
	gt_buffer_finish(&data);
	gt_buffer_finish(&tail);
	gt_op_reader_close(reader);
	gt_op_writer_finish(out);
	return status < 0 ? -1 : gt_tape_writer_close(out->writer, GT_ENDING_CLEAN, err);
}

int main(int argc, char **argv)
{
	struct gt_error err = {"usage: corrupt_upload TAPE OUT"};
	struct gt_tape *tape = argc == 3 ? gt_tape_open(argv[1], &err) : NULL;
	struct gt_op_writer out = {0};
	int status = -1;

	if (tape)
		out.writer =
			gt_tape_writer_create(argv[2], &(struct gt_tape_writer_options){0}, &err);
	for (size_t i = 0; out.writer && i < gt_tape_process_count(tape); i++) {
		if (gt_tape_has_operations(gt_tape_process(tape, i))) {
			status = copy_operations(gt_tape_process(tape, i), &out, &err);
			break;
		}
	}
	if (status < 0)
		fprintf(stderr, "%s\n", err.message);
	gt_tape_close(tape);
	return status < 0;
}
