/* results.json. Its records name things by number, so the tables of names come first. */
#include "compat/rocprofv3/files.h"
#include "export/values.h"

#include <inttypes.h>
#include <stdlib.h>

#define DISPATCH_COMPLETE 2
#define AGENT_TYPE_CPU 1
#define AGENT_TYPE_GPU 2

/* By the SDK's numbers, as far as those go without a gap. */
static const struct {
	const char *name;
	unsigned domain;
} kinds[] = {
	{"NONE", 0},
	{"HSA_CORE_API", GT_DOMAIN_HSA_CORE},
	{"HSA_AMD_EXT_API", GT_DOMAIN_HSA_AMD},
	{"HSA_IMAGE_EXT_API", GT_DOMAIN_HSA_IMAGE},
	{"HSA_FINALIZE_EXT_API", GT_DOMAIN_HSA_FINALIZER},
	{"HIP_RUNTIME_API", GT_DOMAIN_RUNTIME},
	{"HIP_COMPILER_API", GT_DOMAIN_COMPILER},
	{"MARKER_CORE_API", GT_DOMAIN_MARKER},
	{"MARKER_CONTROL_API", 0},
	{"MARKER_NAME_API", 0},
	{"MEMORY_COPY", GT_DOMAIN_COPY},
	{"KERNEL_DISPATCH", GT_DOMAIN_KERNEL},
	{"RCCL_API", GT_DOMAIN_RCCL},
};

typedef GT_ARRAY(gt_name) name_list;

struct results_json {
	const struct gt_export *export;
	struct gt_catalog *catalog;
	name_list operations[GT_COUNT_OF(kinds)]; /* For kernels, their names. */
	struct gt_map places;			  /* In those lists, from 1. */
	bool is_first;				  /* In the array that is being written. */
};

static size_t kind_of(unsigned domain)
{
	size_t kind = GT_COUNT_OF(kinds) - 1;

	while (kind && kinds[kind].domain != domain)
		kind--;
	return kind;
}

static gt_name operation_of(struct gt_catalog *catalog, const struct gt_event *event)
{
	if (event->kind == GT_EVENT_COPY)
		return gt_catalog_name(catalog, gt_rocprofv3_direction(event));
	if (event->kind == GT_EVENT_MARKER)
		return gt_catalog_name(catalog, event->flags & GT_EVENT_INSTANT
							? "roctxMarkA"
							: "roctxRangePushA");
	return event->name;
}

static int note_operation(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct results_json *it = context;
	size_t kind = kind_of(gt_domain_of(it->catalog, event));
	name_list *list = &it->operations[kind];
	gt_name name = operation_of(it->catalog, event);

	if (!kind || gt_map_find(&it->places, kind, name))
		return 0;
	if (!gt_array_push(list) || !gt_map_set(&it->places, kind, name, list->count))
		return gt_fail_memory(err);
	list->items[list->count - 1] = name;
	return 0;
}

static void begin_item(const struct gt_row *row)
{
	struct results_json *it = row->context;

	gt_buffer_text(row->out, it->is_first ? "\n{" : ",\n{");
	it->is_first = false;
}

static void write_message(const struct gt_row *row)
{
	begin_item(row);
	gt_buffer_printf(row->out, "\"key\":%" PRIu64 ",\"value\":", gt_rocprofv3_correlation(row));
	gt_export_json_name(row->out, row->catalog, row->event->name);
	gt_buffer_byte(row->out, '}');
}

static void put_handle(struct gt_buffer *out, const char *key, int64_t handle)
{
	gt_buffer_printf(out, ",\"%s\":{\"handle\":%" PRId64 "}", key, handle);
}

static void put_dispatch(const struct gt_row *row)
{
	const struct gt_event *event = row->event;

	gt_buffer_printf(row->out,
			 ",\"dispatch_info\":{\"kernel_id\":%" PRIu32 ",\"dispatch_id\":%" PRIu64,
			 event->name, row->number);
	put_handle(row->out, "agent_id", gt_rocprofv3_agent(event));
	put_handle(row->out, "queue_id", event->stream);
	gt_buffer_printf(row->out,
			 ",\"private_segment_size\":0,\"group_segment_size\":%" PRIu64
			 ",\"workgroup_size\":{\"x\":%" PRIu32 ",\"y\":%" PRIu32 ",\"z\":%" PRIu32
			 "},\"grid_size\":{\"x\":%" PRIu64 ",\"y\":%" PRIu64 ",\"z\":%" PRIu64 "}}",
			 gt_row_number(row, GT_SHARED_MEMORY_KEY), event->block[0], event->block[1],
			 event->block[2], gt_row_work_items(row, 0), gt_row_work_items(row, 1),
			 gt_row_work_items(row, 2));
}

static void write_record(const struct gt_row *row)
{
	const struct results_json *it = row->context;
	const struct gt_event *event = row->event;
	size_t kind = kind_of(gt_domain_of(row->catalog, event));
	uint64_t place = gt_map_get(&it->places, kind, operation_of(row->catalog, event));
	int64_t agent = gt_rocprofv3_agent(event);

	begin_item(row);
	gt_buffer_printf(
		row->out,
		"\"kind\":%zu,\"operation\":%" PRIu64 ",\"thread_id\":%" PRId64
		",\"correlation_id\":{\"internal\":%" PRIu64
		",\"external\":0},\"start_timestamp\":%" PRId64 ",\"end_timestamp\":%" PRId64,
		kind, event->kind == GT_EVENT_KERNEL ? DISPATCH_COMPLETE : place - 1, event->thread,
		gt_rocprofv3_correlation(row), event->start, gt_event_end(event));
	if (event->kind == GT_EVENT_KERNEL)
		put_dispatch(row);
	if (event->kind == GT_EVENT_COPY) {
		put_handle(row->out, "src_agent_id",
			   gt_direction_from_host(event->direction) ? 0 : agent);
		put_handle(row->out, "dst_agent_id",
			   gt_direction_to_host(event->direction) ? 0 : agent);
		gt_buffer_printf(row->out, ",\"bytes\":%" PRIu64, event->bytes);
	}
	if (gt_event_is_gpu_work(event))
		put_handle(row->out, "stream_id", event->stream);
	gt_buffer_byte(row->out, '}');
}

static int write_array(struct results_json *it, const char *key, unsigned domains,
		       void (*write)(const struct gt_row *row), struct gt_error *err)
{
	struct gt_domain_view view = *(const struct gt_domain_view *)it->export->subject;
	struct gt_export part = *it->export;

	view.domains &= domains;
	part.source = &view.source;
	it->is_first = true;
	gt_buffer_printf(&part.output->pending, "\"%s\":[", key);
	int status = view.domains ? gt_rows_write(&part, write, it, err) : 0;

	gt_buffer_byte(&part.output->pending, ']');
	return status;
}

static void write_agents(const struct results_json *it, struct gt_buffer *out, uint32_t process)
{
	gt_buffer_printf(out,
			 "\"agents\":[{\"id\":{\"handle\":0},\"type\":%d,\"node_id\":0,"
			 "\"logical_node_id\":0,\"name\":\"Host\",\"product_name\":\"Host\"}",
			 AGENT_TYPE_CPU);
	for (size_t i = 0; i < it->catalog->tracks.count; i++) {
		const struct gt_track *track = &it->catalog->tracks.items[i];
		int64_t agent = track->id + 1;

		if (track->kind != GT_TRACK_DEVICE || track->process != process)
			continue;
		gt_buffer_printf(
			out,
			",{\"id\":{\"handle\":%" PRId64 "},\"type\":%d,\"node_id\":%" PRId64
			",\"logical_node_id\":%" PRId64 ",\"gpu_index\":%" PRId64 ",\"name\":",
			agent, AGENT_TYPE_GPU, agent, agent, track->id);
		gt_export_json_name(out, it->catalog, track->name);
		gt_buffer_text(out, ",\"product_name\":");
		gt_export_json_name(out, it->catalog, track->name);
		gt_buffer_byte(out, '}');
	}
	gt_buffer_text(out, "],\n");
}

static void write_names(const struct results_json *it, struct gt_buffer *out)
{
	const name_list *kernels = &it->operations[kind_of(GT_DOMAIN_KERNEL)];

	gt_buffer_text(out, "\"kernel_symbols\":[");
	for (size_t i = 0; i < kernels->count; i++) {
		gt_buffer_printf(out,
				 "%s\n{\"kernel_id\":%" PRIu32 ",\"kernel_name\":", i ? "," : "",
				 kernels->items[i]);
		gt_export_json_name(out, it->catalog, kernels->items[i]);
		gt_buffer_text(out, ",\"formatted_kernel_name\":");
		gt_export_json_name(out, it->catalog, kernels->items[i]);
		gt_buffer_byte(out, '}');
	}
	gt_buffer_text(out, "],\n\"strings\":{\"buffer_records\":[");
	for (size_t kind = 0; kind < GT_COUNT_OF(kinds); kind++) {
		const name_list *list = &it->operations[kind];

		gt_buffer_printf(out, "%s\n{\"kind\":\"%s\",\"operations\":[", kind ? "," : "",
				 kinds[kind].name);
		if (list == kernels)
			gt_buffer_text(out, "\"KERNEL_DISPATCH_NONE\",\"KERNEL_DISPATCH_ENQUEUE\","
					    "\"KERNEL_DISPATCH_COMPLETE\"");
		for (size_t i = 0; list != kernels && i < list->count; i++) {
			gt_buffer_text(out, i ? "," : "");
			gt_export_json_name(out, it->catalog, list->items[i]);
		}
		gt_buffer_text(out, "]}");
	}
	gt_buffer_text(out, "],\n");
}

static int write_document(struct results_json *it, struct gt_error *err)
{
	static const struct {
		const char *key;
		unsigned domains;
	} arrays[] = {{"kernel_dispatch", GT_DOMAIN_KERNEL}, {"hip_api", GT_DOMAINS_HIP},
		      {"hsa_api", GT_DOMAINS_HSA},	     {"marker_api", GT_DOMAIN_MARKER},
		      {"rccl_api", GT_DOMAIN_RCCL},	     {"memory_copy", GT_DOMAIN_COPY}};
	const struct gt_domain_view *view = it->export->subject;
	struct gt_buffer *out = &it->export->output->pending;
	uint32_t process = view->source.only_process - 1;

	if (gt_source_read(it->export->source, &(struct gt_query){0}, note_operation, it, err) < 0)
		return -1;
	gt_buffer_printf(out, "{\"rocprofiler-sdk-tool\":[{\"metadata\":{\"pid\":%" PRId64 "},\n",
			 it->catalog->processes.items[process].pid);
	write_agents(it, out, process);
	write_names(it, out);
	int status = write_array(it, "marker_api", GT_DOMAIN_MARKER, write_message, err);

	for (size_t i = 0; !status && i < GT_COUNT_OF(arrays); i++) {
		gt_buffer_text(out, i ? ",\n" : "},\n\"buffer_records\":{");
		status = write_array(it, arrays[i].key, arrays[i].domains, write_record, err);
	}
	gt_buffer_text(out, "}}]}\n");
	return status;
}

int gt_rocprofv3_write_json(const struct gt_export *export, struct gt_error *err)
{
	struct results_json document = {.export = export, .catalog = export->source->catalog};
	int status = write_document(&document, err);

	for (size_t kind = 0; kind < GT_COUNT_OF(kinds); kind++)
		free(document.operations[kind].items);
	gt_map_finish(&document.places);
	return status;
}
