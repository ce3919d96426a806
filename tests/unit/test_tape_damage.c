/* A tape that is cut or changed anywhere gives what is intact and a warning, or a clear error. */
#include "tape/contents.h"
#include "tape/output.h"
#include "tape/pack.h"
#include "tape/repair.h"
#include "tape_support.h"

#include <fcntl.h>

#define TAPE "p.gtape"
#define POOL TAPE ".pool"
#define BLOCKS 3
#define CALLS_IN_BLOCK 4
#define CALLS (BLOCKS * CALLS_IN_BLOCK)

static void write_sample(struct gt_tape_writer *writer, struct gt_channel *channel)
{
	struct gt_record_head head = add_call_layout(writer, "work");

	gt_channel_open(channel, writer, GT_STREAM_EVENTS, 5);
	for (uint64_t place = 1; place <= CALLS; place++) {
		write_call(channel, head, place);
		if (place % CALLS_IN_BLOCK == 0 && place < CALLS)
			gt_channel_advance(channel, 0);
	}
}

static void write_whole_tape(void)
{
	struct gt_tape_writer *writer = create_tape(TAPE, (struct gt_tape_writer_options){0});
	struct gt_channel channel;

	write_sample(writer, &channel);
	assert_int_equal(gt_tape_writer_close(writer, GT_ENDING_CLEAN, &err), 0);
}

/* Counts the events, and those of them that are not exactly what was written. */
struct check {
	struct gt_catalog catalog;
	unsigned seen;
	size_t count;
	size_t wrong;
};

static int check_event(void *context, const struct gt_event *event, struct gt_error *error)
{
	struct check *check = context;
	uint64_t place = event->correlation;

	(void)error;
	check->count++;
	check->wrong += place < 1 || place > CALLS || check->seen >> place & 1 ||
			event->thread != 5 || event->start != start_of_call(place) ||
			event->duration != 200 ||
			strcmp(gt_catalog_text(&check->catalog, event->name).bytes, "work") != 0 ||
			event->arg_count != 12 || event->args[0].unsigned_integer != place % 7;
	check->seen |= 1u << place % 32;
	return 0;
}

static struct reading check_tape(const char *path, struct check *check)
{
	*check = (struct check){0};
	return read_events(path, (struct gt_query){.details = true}, check_event, check,
			   &check->catalog);
}

static void flip(const char *path, int64_t offset, uint8_t bits)
{
	int fd = open(path, O_RDWR);
	uint8_t byte;

	assert_int_equal(pread(fd, &byte, 1, offset), 1);
	byte ^= bits;
	assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
	close(fd);
}

static void assert_repair_keeps(const struct check *before, const struct reading *said)
{
	struct gt_repair_result result;
	struct check after;

	assert_int_equal(gt_tape_pack(TAPE, "packed", &err), 0);
	struct reading now = check_tape("packed", &after);

	assert_int_equal(after.seen, before->seen);
	assert_int_equal(now.complete, said->complete);
	assert_int_equal(now.lost, said->lost);
	assert_int_equal(gt_tape_repair("packed", NULL, &result, &err), 0);
	assert_int_equal(result.repaired, 0);
	unlink("packed");
}

TEST(a_changed_byte_costs_at_most_one_block)
{
	uint64_t seed = 3;
	struct check check;

	write_whole_tape();
	assert_int_equal(check_tape(TAPE, &check).warning_count, 0);
	assert_int_equal(check.count, CALLS);
	for (int64_t offset = 0, size = file_size(TAPE); offset < size; offset++) {
		uint8_t bits = (uint8_t)(1 + next_random(&seed) % 255);

		flip(TAPE, offset, bits);
		struct reading result = check_tape(TAPE, &check);

		assert_false(result.failed || result.complete || check.wrong);
		assert_contains(result.warnings, "p.gtape: ");
		assert_true(check.count >= CALLS - CALLS_IN_BLOCK);
		assert_int_equal(check.count + result.lost, CALLS);
		if (offset % 97 == 0)
			assert_repair_keeps(&check, &result);
		flip(TAPE, offset, bits);
	}
}

TEST(without_an_index_a_changed_byte_still_costs_at_most_one_block)
{
	struct check check;

	write_whole_tape();
	assert_int_equal(truncate(TAPE, file_size(TAPE) - 1), 0);
	for (int64_t offset = 0, size = file_size(TAPE); offset < size; offset++) {
		flip(TAPE, offset, 0x10);
		struct reading result = check_tape(TAPE, &check);

		assert_false(result.failed || result.complete || check.wrong);
		assert_true(check.count >= CALLS - CALLS_IN_BLOCK);
		flip(TAPE, offset, 0x10);
	}
}

TEST(a_cut_keeps_every_block_before_it)
{
	size_t previous = CALLS, steps = 0;
	struct check check;

	write_whole_tape();
	for (int64_t size = file_size(TAPE) - 1; size >= 0; size--) {
		assert_int_equal(truncate(TAPE, size), 0);
		struct reading result = check_tape(TAPE, &check);

		assert_int_equal(result.failed, size < (int64_t)sizeof(struct gt_file_header));
		assert_contains(result.failed ? err.message : result.warnings,
				size ? "cut off" : "empty");
		assert_false(check.wrong || (result.complete && !result.failed));
		assert_true(check.count == previous || check.count == previous - CALLS_IN_BLOCK);
		steps += check.count < previous;
		previous = check.count;
		if (size % 97 == 0 && !result.failed)
			assert_repair_keeps(&check, &result);
	}
	assert_int_equal(steps, BLOCKS);
}

static void die_with_a_pool(void)
{
	struct gt_tape_writer *writer =
		create_tape(TAPE, (struct gt_tape_writer_options){.live = true});
	struct gt_record_head head = add_call_layout(writer, "work");
	struct gt_channel channels[BLOCKS];

	for (uint64_t place = 1; place <= CALLS; place++) {
		if (place <= BLOCKS)
			gt_channel_open(&channels[place % BLOCKS], writer, GT_STREAM_EVENTS, 5);
		write_call(&channels[place % BLOCKS], head, place);
	}
}

/* The rest of a pool is zeros that no reader looks at, and entries like the ones here. */
static bool matters_in_pool(int64_t offset, bool in_names)
{
	int64_t in_chunk = (offset - GT_POOL_HEADER_SIZE) % GT_CHUNK_SIZE;
	int64_t in_records = in_chunk - (int64_t)sizeof(struct gt_chunk);

	if (offset < GT_POOL_HEADER_SIZE)
		return offset < (int64_t)sizeof(struct gt_pool_header);
	return offset < GT_POOL_HEADER_SIZE + 2 * GT_CHUNK_SIZE &&
	       (in_chunk < 144 || (in_records >= 0 && in_records < (in_names ? 900 : 260)));
}

/* Records in a pool have no checksum, but a pool always means a warning. */
TEST(a_damaged_pool_is_safe_to_read)
{
	uint64_t seed = 4;
	struct check check;

	assert_int_equal(wait_for(start_child(die_with_a_pool)), 0);
	check_tape(TAPE, &check);
	assert_true(check.count == CALLS && !check.wrong);
	for (int64_t offset = 0, size = file_size(POOL); offset < size; offset++) {
		bool in_names = offset >= GT_POOL_HEADER_SIZE &&
				offset < GT_POOL_HEADER_SIZE + GT_CHUNK_SIZE;
		uint8_t bits = (uint8_t)(1 + next_random(&seed) % 255);

		if (!matters_in_pool(offset, in_names))
			continue;
		flip(POOL, offset, bits);
		struct reading result = check_tape(TAPE, &check);

		assert_false(result.failed || result.complete);
		assert_true(in_names || check.count - check.wrong >= CALLS - CALLS_IN_BLOCK);
		flip(POOL, offset, bits);
	}
	for (int64_t size = file_size(POOL) - 1, previous = CALLS; size >= 0; size--) {
		if (size % 7 || !matters_in_pool(size, false))
			continue;
		assert_int_equal(truncate(POOL, size), 0);
		struct reading result = check_tape(TAPE, &check);

		assert_false(result.failed || result.complete || check.wrong);
		assert_contains(result.warnings, "cut off");
		assert_true((int64_t)check.count <= previous);
		previous = (int64_t)check.count;
	}
}

TEST(repair_keeps_a_damaged_original)
{
	struct gt_repair_result result;
	struct check check;

	write_whole_tape();
	int64_t size = file_size(TAPE);

	flip(TAPE, size / 2, 1);
	assert_int_equal(gt_tape_repair(TAPE, NULL, &result, &err), 0);
	assert_true(result.repaired == 1 && result.originals_kept == 1);
	assert_contains(check_tape(TAPE, &check).warnings, "damaged");
	flip(TAPE ".damaged", size / 2, 1);
	assert_int_equal(check_tape(TAPE ".damaged", &check).warning_count, 0);
}

/* Goes on with a sealed file, whose new end is then found by scanning. */
static void append_block(enum gt_block_kind kind, const void *bytes, size_t size)
{
	struct gt_packer *packer = gt_packer_create();
	struct gt_tape_output output;

	assert_int_equal(gt_tape_output_resume(&output, TAPE, (uint64_t)file_size(TAPE)), 0);
	assert_int_equal(
		gt_tape_output_append(&output, gt_pack_bytes(packer, kind, bytes, size), 1), 0);
	gt_tape_output_finish(&output);
	gt_packer_destroy(packer);
}

TEST(a_tape_inside_a_damaged_block_is_not_read)
{
	struct gt_buffer inner = {0};
	struct check check;

	write_whole_tape();
	assert_int_equal(gt_file_read(TAPE, SIZE_MAX, &inner, &err), 0);
	int fd = open(TAPE, O_WRONLY | O_APPEND);

	assert_int_equal(gt_write_all(fd, inner.data, inner.size) | close(fd), 0);
	assert_contains(check_tape(TAPE, &check).warnings, "what follows the end was skipped");
	assert_true(check.count == CALLS && !check.wrong);
	gt_buffer_finish(&inner);
}

TEST(what_a_newer_writer_adds_is_skipped_said_and_kept)
{
	struct gt_tape_writer *writer = create_tape(TAPE, (struct gt_tape_writer_options){0});
	struct gt_channel channel;
	struct check check;

	write_sample(writer, &channel);
	gt_channel_write(&channel, gt_tape_writer_layout(writer, &(struct gt_layout){.kind = 77}),
			 1, 2, NULL, "new", 3);
	assert_int_equal(gt_tape_writer_close(writer, GT_ENDING_CLEAN, &err), 0);
	append_block(99, "new", 3);
	assert_int_equal(gt_tape_pack(TAPE, "packed", &err), 0);
	struct reading result = check_tape("packed", &check);

	assert_true(check.count == CALLS && !check.wrong);
	assert_contains(result.warnings, "blocks of a kind that this version does not know");
	assert_contains(result.warnings, "records of a kind that this version does not know");
}

TEST(names_that_unpack_without_bound_are_cut_short)
{
	struct gt_packer *packer = gt_packer_create();
	struct gt_tape_output output;
	struct check check;

	write_whole_tape();
	assert_int_equal(gt_tape_output_resume(&output, TAPE, (uint64_t)file_size(TAPE)), 0);
	for (uint64_t serial = 3; serial < 300; serial++) {
		struct gt_block *block = gt_pack_bytes(packer, GT_BLOCK_NAMES, "", 0);

		block->serial = serial;
		block->records = GT_BLOCK_RECORD_LIMIT;
		assert_int_equal(gt_tape_output_append(&output, block, 1), 0);
	}
	gt_tape_output_finish(&output);
	gt_packer_destroy(packer);
	assert_contains(check_tape(TAPE, &check).warnings, "names pass the limit");
	assert_true(check.count == CALLS && !check.wrong);
}

TEST(another_version_is_refused_by_name)
{
	struct gt_file_header header = {.version = 2};

	write_whole_tape();
	memcpy(header.magic, GT_TAPE_MAGIC, sizeof(header.magic));
	header.checksum = gt_hash(&header, offsetof(struct gt_file_header, checksum));
	int fd = open(TAPE, O_WRONLY);

	assert_int_equal(gt_write_all(fd, &header, sizeof(header)) | close(fd), 0);
	assert_null(gt_tape_open(TAPE, &err));
	assert_contains(err.message, "format version 2, and this gputape reads version 1");
}

TEST(operations_end_at_the_first_damage)
{
	struct gt_tape_writer *writer = create_tape(TAPE, (struct gt_tape_writer_options){0});
	struct gt_record_head head =
		gt_tape_writer_layout(writer, &(struct gt_layout){.kind = GT_RECORD_OPERATION});
	struct gt_digest digest = gt_tape_writer_blob(writer, "code", 4);
	const struct gt_record *record;
	struct gt_channel channel;
	enum gt_note_kind kind;
	char bytes[4];

	for (int64_t time = 1; time <= 3; time++) {
		gt_channel_open(&channel, writer, GT_STREAM_OPERATIONS, 0);
		gt_channel_write(&channel, head, time, time, NULL, NULL, 0);
		gt_channel_close(&channel);
	}
	assert_int_equal(gt_tape_writer_close(writer, GT_ENDING_CLEAN, &err), 0);
	struct gt_tape *tape = gt_tape_open(TAPE, &err);
	const struct gt_tape_file *file = tape->files.items[0];

	for (const struct gt_block *block = file->blocks.items;
	     block < file->blocks.items + file->blocks.count; block++)
		if (block->kind == GT_BLOCK_BLOB ||
		    (block->kind == GT_BLOCK_OPERATIONS && block->serial == 2))
			flip(TAPE, (int64_t)(block->offset + sizeof(*block)), 1);
	gt_tape_close(tape);
	assert_int_equal(gt_tape_pack(TAPE, "packed", &err), 0);
	for (int packed = 0; packed < 2; packed++) {
		tape = gt_tape_open(packed ? "packed" : TAPE, &err);
		struct gt_tape_process *process = gt_tape_process(tape, 0);
		struct gt_tape_cursor *cursor = gt_tape_operations(process, &err);

		assert_int_equal(gt_tape_cursor_next(cursor, &record, &err), 1);
		assert_int_equal(gt_tape_cursor_next(cursor, &record, &err), 0);
		assert_int_equal(gt_tape_cursor_next(cursor, &record, &err), 0);
		assert_contains(gt_tape_note(process, process->notes.count - 1, &kind),
				"only the first 1 operations");
		assert_int_equal(gt_tape_blob(process, digest, bytes, 4, &err), -1);
		assert_contains(err.message, packed ? "is missing" : "is damaged");
		gt_tape_cursor_close(cursor);
		gt_tape_close(tape);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TAPE_TEST(a_changed_byte_costs_at_most_one_block),
		TAPE_TEST(without_an_index_a_changed_byte_still_costs_at_most_one_block),
		TAPE_TEST(a_cut_keeps_every_block_before_it),
		TAPE_TEST(a_damaged_pool_is_safe_to_read),
		TAPE_TEST(repair_keeps_a_damaged_original),
		TAPE_TEST(a_tape_inside_a_damaged_block_is_not_read),
		TAPE_TEST(what_a_newer_writer_adds_is_skipped_said_and_kept),
		TAPE_TEST(names_that_unpack_without_bound_are_cut_short),
		TAPE_TEST(another_version_is_refused_by_name),
		TAPE_TEST(operations_end_at_the_first_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
