/* The JSON of rocprofv3: for each process, tables of names and then records that refer to them. */
#include "import/format.h"
#include "import/rocprof/json_reader.h"
#include "stream/sorter.h"

#include <inttypes.h>

#define ROOT_KEY "rocprofiler-sdk-tool"
#define AGENT_IS_GPU 2

typedef int item_fn(struct gt_rocprof_json *reader, struct gt_json_value item);

static int each_item(struct gt_rocprof_json *reader, item_fn *visit)
{
	struct gt_json_value item;

	if (!gt_json_stream_enter(&reader->stream, '['))
		return 0;
	for (reader->position = 0;
	     gt_json_stream_item(&reader->stream) && gt_json_stream_value(&reader->stream, &item);
	     reader->position++)
		if (visit(reader, item) < 0)
			return -1;
	return 0;
}

static void read_metadata(struct gt_rocprof_json *reader, struct gt_json_value metadata)
{
	struct gt_process *process = gt_import_process_at(reader->import, process_of(reader));
	struct gt_json words = gt_json_inside(gt_json_get(metadata, "command"), GT_JSON_ARRAY);
	struct gt_buffer command = {0};

	process->pid = gt_json_integer(gt_json_get(metadata, "pid"), 0);
	process->host = name_in(reader, gt_json_get(metadata, "node"), "hostname");
	for (struct gt_json_value word; gt_json_item(&words, &word);) {
		gt_json_unescape(word.text, &command);
		gt_buffer_byte(&command, ' ');
	}
	gt_import_set_command(reader->import, process, gt_span(gt_buffer_string(&command)));
	gt_buffer_finish(&command);
}

static int read_agent(struct gt_rocprof_json *reader, struct gt_json_value agent)
{
	int64_t id = id_of(gt_json_get(agent, "id"));
	int64_t index = gt_json_integer(gt_json_get(agent, "gpu_index"),
					id_of(gt_json_get(agent, "node_id")));

	if (id_of(gt_json_get(agent, "type")) == AGENT_IS_GPU) {
		table_set(reader, TABLE_GPU_INDEX, id, (uint64_t)index + 1);
		table_set(reader, TABLE_GPU_NAME, id, name_in(reader, agent, "product_name"));
	}
	return 0;
}

static int read_counter_name(struct gt_rocprof_json *reader, struct gt_json_value counter)
{
	table_set(reader, TABLE_COUNTER, id_of(gt_json_get(counter, "id")),
		  name_in(reader, counter, "name"));
	return 0;
}

static int read_kernel_symbol(struct gt_rocprof_json *reader, struct gt_json_value symbol)
{
	struct gt_json_value name = gt_json_get(symbol, "formatted_kernel_name");

	if (!name.text.size)
		name = gt_json_get(symbol, "kernel_name");
	table_set(reader, TABLE_KERNEL, id_of(gt_json_get(symbol, "kernel_id")),
		  gt_rocprof_kernel_name(reader->import, text_of(reader, name)));
	return 0;
}

static int read_domain(struct gt_rocprof_json *reader, struct gt_json_value domain)
{
	struct gt_json names = gt_json_inside(gt_json_get(domain, "operations"), GT_JSON_ARRAY);
	uint64_t operation = 0;

	table_set(reader, TABLE_DOMAIN, (int64_t)reader->position, name_in(reader, domain, "kind"));
	for (struct gt_json_value name; gt_json_item(&names, &name); operation++)
		table_set(reader, TABLE_OPERATION, operation_key(reader->position, operation),
			  gt_import_name(reader->import, text_of(reader, name)));
	return 0;
}

static int count_sample(struct gt_rocprof_json *reader, struct gt_json_value item)
{
	(void)item;
	reader->samples++;
	return 0;
}

/* The second pass must know from its start that the counters' kernels are listed here too. */
static int note_dispatch(struct gt_rocprof_json *reader, struct gt_json_value item)
{
	(void)item;
	reader->sections |= SAW_DISPATCHES;
	return 0;
}

/* How this pass reads the list `key` in the object `section`; NULL to skip it. */
static item_fn *reader_of(struct gt_rocprof_json *reader, const char *section, const char *key)
{
	bool has_names = (reader->sections & SAW_NAMES) == SAW_NAMES;
	bool put_off = reader->sections & DEFERRED_RECORDS;

	if (!strcmp(section, "strings")) {
		if (reader->second_pass)
			return NULL;
		return !strcmp(key, "buffer_records") ? read_domain
		       : !strcmp(key, "marker_api")   ? gt_rocprof_json_message
						      : NULL;
	}
	if (!strcmp(section, "callback_records"))
		return !strcmp(key, "counter_collection") ? gt_rocprof_json_counted_kernel : NULL;
	/* A tool that sorts keys puts the records before their names. */
	if (!reader->second_pass && (!has_names || put_off)) {
		reader->sections |= DEFERRED_RECORDS;
		return !strcmp(key, "kernel_dispatch") ? note_dispatch : NULL;
	}
	if (reader->second_pass && !put_off)
		return NULL;
	if (!strcmp(key, "kernel_dispatch"))
		return gt_rocprof_json_dispatch;
	return gt_span_starts(gt_span(key), "pc_sample") ? count_sample : gt_rocprof_json_record;
}

static int read_lists(struct gt_rocprof_json *reader, const char *section)
{
	char key[64];

	if (!gt_json_stream_enter(&reader->stream, '{'))
		return 0;
	while (gt_json_stream_key(&reader->stream, key)) {
		item_fn *visit = reader_of(reader, section, key);

		if (!visit)
			gt_json_stream_skip(&reader->stream);
		else if (each_item(reader, visit) < 0)
			return -1;
	}
	return 0;
}

static int read_section(struct gt_rocprof_json *reader, const char *key)
{
	struct gt_json_value value;

	reader->sections |= !strcmp(key, "strings") ? SAW_STRINGS : 0;
	reader->sections |= !strcmp(key, "kernel_symbols") ? SAW_KERNEL_SYMBOLS : 0;
	reader->sections |= !strcmp(key, "agents") ? SAW_AGENTS : 0;
	reader->sections |= !strcmp(key, "counters") ? SAW_COUNTER_NAMES : 0;
	if (!strcmp(key, "strings") || !strcmp(key, "buffer_records") ||
	    !strcmp(key, "callback_records"))
		return read_lists(reader, key);
	if (!strcmp(key, "kernel_symbols"))
		return each_item(reader, read_kernel_symbol);
	if (!strcmp(key, "agents"))
		return each_item(reader, read_agent);
	if (!strcmp(key, "counters"))
		return each_item(reader, read_counter_name);
	if (strcmp(key, "metadata") != 0)
		gt_json_stream_skip(&reader->stream);
	else if (gt_json_stream_value(&reader->stream, &value))
		read_metadata(reader, value);
	return 0;
}

static int read_run(struct gt_rocprof_json *reader)
{
	char key[64];

	if (!gt_json_stream_enter(&reader->stream, '{'))
		return 0;
	reader->sections = table_get(reader, TABLE_SECTIONS, 0);
	while (gt_json_stream_key(&reader->stream, key))
		if (read_section(reader, key) < 0)
			return -1;
	table_set(reader, TABLE_SECTIONS, 0, reader->sections);
	reader->needs_second_pass |=
		reader->sections & (DEFERRED_RECORDS | DEFERRED_COUNTERS) ||
		(reader->sections & (SAW_COUNTED_KERNELS | SAW_DISPATCHES)) == SAW_COUNTED_KERNELS;
	return 0;
}

static int read_pass(struct gt_rocprof_json *reader, struct gt_window *in)
{
	struct gt_json_stream *stream = &reader->stream;
	char key[64];

	*stream = (struct gt_json_stream){in, reader->import->err, .fault = GT_JSON_NO_FAULT};
	reader->run = 0;
	gt_json_stream_enter(stream, '{');
	while (gt_json_stream_key(stream, key)) {
		if (strcmp(key, ROOT_KEY) != 0)
			gt_json_stream_skip(stream);
		else if (gt_json_stream_enter(stream, '['))
			for (; gt_json_stream_item(stream); reader->run++)
				if (read_run(reader) < 0)
					return -1;
	}
	gt_json_stream_peek(stream);
	return stream->fault == GT_JSON_FAILED ? -1 : 0;
}

static int read_passes(struct gt_rocprof_json *reader)
{
	struct gt_import *import = reader->import;
	struct gt_window again;
	int status = read_pass(reader, import->in);

	if (reader->stream.fault == GT_JSON_CUT)
		gt_import_cut_off(import);
	if (reader->stream.fault == GT_JSON_DAMAGED)
		gt_import_damage(import,
				 "offset %" PRIu64 ": not valid JSON; nothing after that was read",
				 reader->stream.fault_offset);
	if (status == 0 && reader->needs_second_pass) {
		reader->second_pass = true;
		status = gt_window_init_decoded(&again, gt_bytes_of_file(import->stored),
						import->label, NULL, import->err);
		status = status < 0 ? -1 : read_pass(reader, &again);
		gt_window_finish(&again);
	}
	if (reader->samples)
		gt_import_warn(import, "program counter samples, which are not read: %" PRIu64,
			       reader->samples);
	return status == 0 && reader->markers ? gt_rocprof_json_emit_markers(reader) : status;
}

static int read_json(struct gt_import *import)
{
	struct gt_rocprof_json reader = {import, .conventions.import = import};
	int status = read_passes(&reader);

	import->facts.has_clock[GT_CLOCK_BOOTTIME] = true;
	import->catalog->failed |= reader.text.failed;
	gt_conventions_finish(&reader.conventions);
	gt_sorter_destroy(reader.markers);
	gt_map_finish(&reader.tables);
	gt_buffer_finish(&reader.text);
	return status;
}

static bool recognise(struct gt_text head)
{
	struct gt_json json = {head.bytes, head.bytes + head.size, GT_JSON_FINE};
	struct gt_json_value key;

	return gt_json_enter(&json, '{') && gt_json_key(&json, &key) &&
	       gt_span_is(key.text, ROOT_KEY);
}

const struct gt_format gt_format_rocprof_json = {"rocprofv3 JSON", recognise, .read = read_json};
