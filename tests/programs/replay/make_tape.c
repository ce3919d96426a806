/* make_tape OUT: writes the operations on standard input as a tape. tests/support/made_tape.py says
 * how they are encoded, and is how tests get tapes that no OpenCL program would give. */
#include "tape/operation.h"

#include <stdio.h>
#include <stdlib.h>

enum tail_form {
	AS_IS,
	PAYLOAD,
	DIGESTS_ONLY,
};

struct header {
	uint64_t code, thread, tail_form, tail_size;
	uint64_t text_mask; /* These fields are the sizes of texts, which come before the tail. */
	uint64_t fields[20];
};

static char *read_bytes(struct gt_arena *arena, size_t size)
{
	char *bytes = gt_arena_alloc(arena, size + 1);

	if (!bytes || fread(bytes, 1, size, stdin) != size)
		exit(1);
	return bytes;
}

static void copy_operation(struct gt_op_writer *out, const struct header *header)
{
	struct gt_op op = {
		.code = header->code, .thread = header->thread, .time = out->written + 1};
	struct gt_buffer payload = {0};
	struct gt_arena arena = {0};

	for (size_t i = 0; i < GT_COUNT_OF(op.fields); i++)
		op.fields[i] = header->text_mask >> i & 1
				       ? (uint64_t)read_bytes(&arena, header->fields[i])
				       : header->fields[i];
	op.tail = (struct gt_text){read_bytes(&arena, header->tail_size), header->tail_size};
	if (header->tail_form != AS_IS) {
		gt_payload_add(&payload, header->tail_form == PAYLOAD ? out->writer : NULL,
			       op.tail.bytes, op.tail.size);
		op.tail = (struct gt_text){payload.data, payload.size};
	}
	gt_op_write(out, &op);
	gt_buffer_finish(&payload);
	gt_arena_finish(&arena);
}

int main(int argc, char **argv)
{
	struct gt_op_writer out = {0};
	struct gt_error err = {"usage: make_tape OUT"};
	struct header header;

	if (argc == 2)
		out.writer =
			gt_tape_writer_create(argv[1], &(struct gt_tape_writer_options){0}, &err);
	if (out.writer) {
		gt_tape_writer_property(out.writer, "pid", "1");
		while (fread(&header, sizeof(header), 1, stdin) == 1)
			copy_operation(&out, &header);
		gt_op_writer_finish(&out);
		if (gt_tape_writer_close(out.writer, GT_ENDING_CLEAN, &err) == 0)
			return 0;
	}
	fprintf(stderr, "%s\n", err.message);
	return 1;
}
