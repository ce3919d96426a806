/* Whatever is written to a tape is read back. */
#include "base/json_check.h"
#include "export/tape.h"
#include "tape/chunk.h"
#include "tape_support.h"

#define TAPE "p.gtape"

static char noise[GT_BLOB_LIMIT];

static void close_tape(struct gt_tape_writer *writer)
{
	assert_int_equal(gt_tape_writer_close(writer, GT_ENDING_CLEAN, &err), 0);
}

/* Of any width, so that every size of integer occurs. */
static uint64_t any_number(uint64_t *seed)
{
	uint64_t number = next_random(seed) >> next_random(seed) % 64;

	return next_random(seed) % 4 ? number : -number;
}

#define LAYOUTS 200

static void make_record(uint64_t *seed, const struct gt_record_head *heads,
			struct gt_record *record)
{
	record->head = heads[next_random(seed) % (next_random(seed) % 2 ? 3 : LAYOUTS)];
	record->start = (int64_t)((uint64_t)record->end +
				  any_number(seed) % (next_random(seed) % 2 ? 60 : UINT64_MAX));
	record->end = (int64_t)((uint64_t)record->start +
				(next_random(seed) % 2 ? 100 : any_number(seed)));
	for (size_t i = 0; i < record->head.field_count; i++)
		record->fields[i] = next_random(seed) % 3 ? i : any_number(seed);
	if (next_random(seed) % 8 == 0)
		record->head.tail_size =
			next_random(seed) % 200 ? next_random(seed) % 40 : GT_RECORD_TAIL_LIMIT;
	memcpy(gt_record_tail(record), noise + next_random(seed) % 1000, record->head.tail_size);
}

TEST(any_record_survives_packing)
{
	struct gt_tape_writer *writer = create_tape(TAPE, (struct gt_tape_writer_options){0});
	struct gt_record *made = calloc(1, GT_CHUNK_SIZE);
	struct gt_record_head heads[LAYOUTS];
	const struct gt_record *read;
	struct gt_channel channel;
	uint64_t seed = 5;

	for (uint8_t i = 0; i < LAYOUTS; i++) {
		struct gt_field fields[GT_RECORD_FIELD_LIMIT] = {{0}};
		uint8_t count = i % (GT_RECORD_FIELD_LIMIT + 1);
		uint8_t core_count = i > 130 ? count : (uint8_t)(next_random(&seed) % (count + 1));

		fields[next_random(&seed) % 16].role = GT_ROLE_LAUNCH_START;
		heads[i] = gt_tape_writer_layout(
			writer, &(struct gt_layout){"", "", GT_RECORD_OPERATION, 0, count,
						    core_count, fields, i % 2, ""});
	}
	gt_channel_open(&channel, writer, GT_STREAM_OPERATIONS, 0);
	seed = 6;
	for (int i = 0; i < 50000; i++) {
		make_record(&seed, heads, made);
		gt_channel_write(&channel, made->head, made->start, made->end, made->fields,
				 gt_record_tail(made), made->head.tail_size);
	}
	close_tape(writer);

	struct gt_tape *tape = gt_tape_open(TAPE, &err);
	struct gt_tape_cursor *cursor = gt_tape_operations(gt_tape_process(tape, 0), &err);

	seed = 6;
	made->end = 0;
	for (int i = 0; i < 50000; i++) {
		make_record(&seed, heads, made);
		assert_int_equal(gt_tape_cursor_next(cursor, &read, &err), 1);
		assert_memory_equal(read, made,
				    gt_record_size(made->head.field_count, 0) +
					    made->head.tail_size);
	}
	assert_int_equal(gt_tape_cursor_next(cursor, &read, &err), 0);
	gt_tape_cursor_close(cursor);
	gt_tape_close(tape);
	free(made);
}

TEST(names_and_blobs_are_stored_once)
{
	struct gt_tape_writer *writer = create_tape(TAPE, (struct gt_tape_writer_options){0});
	uint32_t huge = gt_tape_writer_string(writer, noise, 1 << 20);
	struct gt_digest full = gt_tape_writer_blob(writer, noise, sizeof(noise));
	struct gt_digest empty = gt_tape_writer_blob(writer, NULL, 0);
	static char bytes[sizeof(noise)];
	enum gt_note_kind kind;

	assert_int_equal(gt_tape_writer_string(writer, noise, 1 << 20), huge);
	assert_int_equal(gt_tape_writer_string(writer, "", 0), 0);
	assert_true(gt_digest_equal(gt_tape_writer_blob(writer, noise, sizeof(noise)), full));
	assert_true(gt_tape_writer_note(writer, GT_NOTE_UNREPLAYABLE, "shared"));
	assert_false(gt_tape_writer_note(writer, GT_NOTE_UNREPLAYABLE, "shared"));
	gt_tape_writer_property(writer, "rank", "%d", 1);
	gt_tape_writer_property(writer, "rank", "%d", 2);
	close_tape(writer);
	assert_in_range(file_size(TAPE), sizeof(noise), sizeof(noise) + (2 << 20) + 10000);

	struct gt_tape *tape = gt_tape_open(TAPE, &err);
	struct gt_tape_process *process = gt_tape_process(tape, 0);

	assert_int_equal(gt_tape_string(process, huge).size, 1 << 20);
	assert_memory_equal(gt_tape_string(process, huge).bytes, noise, 1 << 20);
	assert_int_equal(gt_tape_blob(process, full, bytes, sizeof(bytes), &err), 0);
	assert_int_equal(memcmp(bytes, noise, sizeof(noise)), 0);
	assert_int_equal(gt_tape_blob(process, empty, bytes, 0, &err), 0);
	assert_int_equal(gt_tape_blob(process, full, bytes, 10, &err), -1);
	assert_false(gt_tape_has_blob(process, (struct gt_digest){1, 2}));
	assert_string_equal(gt_tape_property(process, "rank"), "2");
	assert_string_equal(gt_tape_note(process, 0, &kind), "shared");
	assert_null(gt_tape_note(process, 1, &kind));
	gt_tape_close(tape);
}

TEST(types_run_out_gently)
{
	struct gt_tape_writer *writer = create_tape(TAPE, (struct gt_tape_writer_options){0});
	size_t counted = 0, others = 0;

	while (gt_tape_writer_layout(writer, &(struct gt_layout){.kind = GT_EVENT_CALL_COUNT}).type)
		counted++;
	while (gt_tape_writer_layout(writer, &(struct gt_layout){0}).type)
		others++;
	assert_int_equal(counted, GT_CHUNK_COUNTERS - 1);
	assert_int_equal(others, GT_TYPES - GT_CHUNK_COUNTERS);
	close_tape(writer);
}

/* A source of random events, and a sum of them that does not depend on their order. */
struct made_source {
	struct gt_source source;
	size_t count;
};

static void add_random_arguments(uint64_t *seed, struct gt_catalog *catalog, struct gt_event *event,
				 struct gt_arg *args)
{
	event->args = args;
	event->arg_count = next_random(seed) % 4;
	for (uint32_t i = 0; i < event->arg_count; i++) {
		args[i] = (struct gt_arg){gt_names_add(&catalog->names, noise + i, 3),
					  (enum gt_arg_type)(next_random(seed) % 5),
					  .unsigned_integer = any_number(seed)};
		if (args[i].type == GT_ARG_TEXT)
			args[i].text = (struct gt_text){
				noise, next_random(seed) % 500 ? next_random(seed) % 30 : 200000};
		if (args[i].type == GT_ARG_JSON)
			args[i].text = (struct gt_text){"[1.5,{\"a\":null}]", 16};
	}
}

static int read_made(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		     void *context, struct gt_error *error)
{
	uint64_t seed = 7;

	(void)query;
	for (size_t i = 0; i < ((struct made_source *)source)->count; i++) {
		struct gt_arg args[3];
		struct gt_event event = {.start = 1700000000000000000 +
						  (int64_t)(i * 7919 % 30011) * 1000,
					 .duration = 10};

		event.kind = next_random(&seed) % GT_EVENT_KINDS;
		event.flags =
			next_random(&seed) & (GT_EVENT_INSTANT | GT_EVENT_FAILED | GT_EVENT_GRAPH);
		event.process = next_random(&seed) % 2 * 2;
		event.name = gt_names_add(&source->catalog->names, noise, next_random(&seed) % 50);
		event.category =
			gt_names_add(&source->catalog->names, noise, next_random(&seed) % 2);
		event.thread = (int64_t)any_number(&seed);
		event.correlation = i + 1;
		event.count = any_number(&seed);
		if (gt_event_is_gpu_work(&event)) {
			event.flags |= GT_EVENT_ON_DEVICE | GT_EVENT_HAS_LAUNCH;
			event.launch_start = event.start - (int64_t)(i % 3);
			event.device = (int32_t)any_number(&seed);
			event.stream = (int64_t)any_number(&seed);
			event.direction = next_random(&seed) % GT_DIRECTIONS;
			event.bytes = any_number(&seed);
			event.grid[i % 3] = event.block[i % 2] = (uint32_t)any_number(&seed);
		}
		add_random_arguments(&seed, source->catalog, &event, args);
		if (deliver(context, &event, error) < 0)
			return -1;
	}
	return 0;
}

struct sum {
	struct gt_catalog *catalog;
	uint64_t hash;
	size_t count;
};

static uint64_t hash_name(const struct sum *sum, gt_name name)
{
	return gt_hash(gt_catalog_text(sum->catalog, name).bytes,
		       gt_catalog_text(sum->catalog, name).size);
}

static int add_to_sum(void *context, const struct gt_event *event, struct gt_error *error)
{
	struct sum *sum = context;
	uint64_t words[32] = {event->start,
			      event->duration,
			      event->kind,
			      event->flags,
			      event->process,
			      hash_name(sum, event->name),
			      hash_name(sum, event->category),
			      event->thread,
			      event->correlation,
			      event->launch_start,
			      event->stream,
			      event->device,
			      event->direction,
			      event->bytes,
			      event->count,
			      gt_hash(event->grid, sizeof(event->grid)),
			      gt_hash(event->block, sizeof(event->block))};
	uint64_t *word = &words[17];

	(void)error;
	for (const struct gt_arg *arg = event->args; arg && arg < event->args + event->arg_count;
	     arg++) {
		*word++ = hash_name(sum, arg->key) + arg->type;
		*word++ = arg->type >= GT_ARG_TEXT ? gt_hash(arg->text.bytes, arg->text.size)
						   : arg->unsigned_integer;
	}
	sum->hash += gt_hash(words, sizeof(words));
	sum->count++;
	return 0;
}

static struct sum export_made(size_t count)
{
	struct gt_catalog catalog = {0};
	struct made_source made = {{&catalog, .read = read_made}, count};
	struct sum sum = {.catalog = &catalog};

	for (int64_t pid = -1; pid < 3; pid++)
		gt_catalog_process(&catalog, 0, pid);
	catalog.processes.items[2] = (struct gt_process){.pid = 9,
							 .host = gt_catalog_name(&catalog, "node"),
							 .rank = 3,
							 .incomplete = true,
							 .lost = 11,
							 .duty_percent = 10,
							 .gpu_timed_ns = 99,
							 .has_clock[GT_CLOCK_BOOTTIME] = true,
							 .clock_offset[GT_CLOCK_BOOTTIME] = -5};
	gt_catalog_set_track(&catalog, (struct gt_track){GT_TRACK_STREAM, 2, 1, -7,
							 gt_catalog_name(&catalog, "copies")});
	gt_catalog_warn(&catalog, "a doubt");
	assert_int_equal(read_made(&made.source, NULL, add_to_sum, &sum, &err), 0);
	assert_int_equal(gt_export_tape(&made.source, TAPE, &err), 0);
	gt_catalog_finish(&catalog);
	sum.catalog = NULL;
	return sum;
}

TEST(everything_survives_conversion_to_a_tape)
{
	struct sum written = export_made(20000);
	struct gt_catalog catalog = {0};
	struct gt_source *source = gt_tape_source_open(TAPE, "t", &catalog, 0, &err);
	struct sum read = {.catalog = &catalog};

	assert_int_equal(gt_source_read(source, &(struct gt_query){.details = true}, add_to_sum,
					&read, &err),
			 0);
	assert_int_equal(read.count, written.count);
	assert_int_equal(read.hash, written.hash);

	const struct gt_process *process = &catalog.processes.items[2];
	struct gt_track track = {GT_TRACK_STREAM, 2, 1, -7, 0};

	assert_int_equal(catalog.processes.count, 4);
	assert_true(catalog.processes.items[0].pid == -1 && catalog.processes.items[0].rank == -1);
	assert_false(catalog.processes.items[0].incomplete || catalog.processes.items[3].lost);
	assert_true(process->pid == 9 && process->rank == 3 && process->incomplete &&
		    process->lost == 11);
	assert_true(process->duty_percent == 10 && process->gpu_timed_ns == 99);
	assert_true(process->clock_offset[GT_CLOCK_BOOTTIME] == -5 &&
		    !process->has_clock[GT_CLOCK_REALTIME]);
	assert_string_equal(gt_catalog_text(&catalog, process->host).bytes, "node");
	assert_string_equal(gt_catalog_text(&catalog, gt_catalog_track_name(&catalog, track)).bytes,
			    "copies");
	assert_string_equal(gt_catalog_text(&catalog, catalog.warnings.items[0]).bytes,
			    "t: a doubt");
	gt_source_destroy(source);
	gt_catalog_finish(&catalog);
}

struct matches {
	struct gt_query query;
	size_t delivered;
	size_t wanted;
};

static int count_matches(void *context, const struct gt_event *event, struct gt_error *error)
{
	struct matches *matches = context;
	const struct gt_query *query = &matches->query;
	int64_t from = event->flags & GT_EVENT_HAS_LAUNCH ? event->launch_start : event->start;

	(void)error;
	matches->delivered++;
	matches->wanted += query->kinds & GT_KIND_BIT(event->kind) && from <= query->to &&
			   gt_event_end(event) >= query->from;
	return 0;
}

TEST(a_query_skips_blocks_but_misses_nothing)
{
	struct gt_query query = {.kinds = GT_KIND_BIT(GT_EVENT_KERNEL),
				 .bounded = true,
				 .from = 1700000000020000000,
				 .to = 1700000000020500000};
	struct matches all = {.query = query}, some = all;

	export_made(200000);
	read_events(TAPE, (struct gt_query){0}, count_matches, &all, &(struct gt_catalog){0});
	read_events(TAPE, query, count_matches, &some, &(struct gt_catalog){0});
	assert_true(all.wanted > 100);
	assert_int_equal(some.wanted, all.wanted);
	assert_true(some.delivered < all.delivered / GT_EVENT_KINDS / 2);
}

static int check_mended(void *count, const struct gt_event *event, struct gt_error *error)
{
	(void)error;
	++*(int *)count;
	assert_true(event->duration == 0 && event->arg_count == 1 &&
		    event->args[0].type == GT_ARG_TEXT);
	return 0;
}

TEST(a_strangers_times_and_json_are_not_trusted)
{
	struct gt_tape_writer *writer = create_tape(TAPE, (struct gt_tape_writer_options){0});
	struct gt_record_head head =
		gt_tape_writer_layout(writer, &(struct gt_layout){.tail_role = GT_TAIL_ARGUMENTS});
	const char tail[] = {GT_TAIL_INLINE_JSON, 3, '1', '}', ',', GT_TAIL_INLINE_TEXT, 99};
	struct gt_channel channel;
	int count = 0;

	gt_channel_open(&channel, writer, GT_STREAM_EVENTS, 0);
	gt_channel_write(&channel, head, 10, 5, NULL, tail, sizeof(tail));
	gt_channel_write(&channel, head, INT64_MIN, INT64_MAX, NULL, NULL, 0);
	close_tape(writer);
	struct reading result = read_events(TAPE, (struct gt_query){.details = true}, check_mended,
					    &count, &(struct gt_catalog){0});

	assert_int_equal(count, 1);
	assert_contains(result.warnings, "end before they start");
	assert_contains(result.warnings, "impossible times");
	assert_contains(result.warnings, "arguments are malformed");
}

TEST(only_strict_json_is_valid)
{
	static const char *const valid[] = {
		"0", "-1.5e+3", " [ ] ",
		"{\"a\": [true, null, \"\\u00e9\\n\xc3\xa9\"], \"b\": {}}"};
	static const char *const invalid[] = {
		"",    "01",	  "1.",	       "-",	   "NaN",    "[1,]",   "{1:2}", "{\"a\"}",
		"[1}", "\"\\x\"", "\"\\u12\"", "\"\xff\"", "\"\n\"", "\"open", "1 2",	"tru"};
	static char deep[100000];

	for (size_t i = 0; i < GT_COUNT_OF(valid); i++)
		assert_true(gt_json_is_valid(valid[i], strlen(valid[i])));
	for (size_t i = 0; i < GT_COUNT_OF(invalid); i++)
		assert_false(gt_json_is_valid(invalid[i], strlen(invalid[i])));
	assert_false(gt_json_is_valid(memset(deep, '[', sizeof(deep)), sizeof(deep)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TAPE_TEST(any_record_survives_packing),
		TAPE_TEST(names_and_blobs_are_stored_once),
		TAPE_TEST(types_run_out_gently),
		TAPE_TEST(everything_survives_conversion_to_a_tape),
		TAPE_TEST(a_query_skips_blocks_but_misses_nothing),
		TAPE_TEST(a_strangers_times_and_json_are_not_trusted),
		TAPE_TEST(only_strict_json_is_valid),
	};
	uint64_t seed = 8;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (char)next_random(&seed);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
