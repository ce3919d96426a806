/* The records all have one key, so the sorter gives them back as they came, and spills to disk as
 * usual. An empty record ends each file. */
#include "import/spool.h"

#include "stream/packed.h"

#include <stdlib.h>

#define SPOOL_BUDGET (4 << 20)

struct spool_writer {
	struct gt_sorter *records;
	const struct gt_import *request;
	struct gt_buffer record;
	uint32_t kinds;
};

static int keep_event(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct spool_writer *writer = context;
	struct gt_buffer *record = &writer->record;

	if (writer->kinds && !(writer->kinds & GT_KIND_BIT(event->kind)))
		return writer->request->deliver(writer->request->context, event, err);
	record->size = 0;
	gt_pack_head(record, event);
	gt_pack_args(record, event);
	if (record->failed)
		return gt_fail_memory(err);
	if (gt_sorter_add(writer->records, (struct gt_sort_key){0}, record->data, record->size,
			  err) < 0)
		return -1;
	return writer->request->deliver(writer->request->context, event, err);
}

static int parse(struct gt_spool *spool, const struct gt_trace_file *trace,
		 const struct gt_import *request)
{
	if (!spool->records && !(spool->records = gt_sorter_create(SPOOL_BUDGET, request->err)))
		return -1;
	struct spool_writer writer = {
		.records = spool->records, .request = request, .kinds = spool->query.kinds};
	struct gt_import keeping = *request;
	struct gt_query query = spool->query;

	/* The first read may ask for other kinds too, which are not kept. */
	query.kinds =
		query.kinds && request->query->kinds ? query.kinds | request->query->kinds : 0;
	query.plain_kinds =
		spool->query.kinds && !request->query->details ? ~spool->query.kinds : 0;
	gt_sorter_set_activity(spool->records, "reading");
	keeping.query = &query;
	keeping.deliver = keep_event;
	keeping.context = &writer;
	int status = gt_trace_file_read(trace, &keeping);

	gt_buffer_finish(&writer.record);
	return status < 0 ? -1
			  : gt_sorter_add(spool->records, (struct gt_sort_key){0}, "", 0,
					  request->err);
}

int gt_spool_read(struct gt_spool *spool, const struct gt_trace_file *trace,
		  const struct gt_import *request)
{
	struct gt_unpacked_args rest = {0};
	struct gt_sorted record;
	struct gt_event event;
	int status;

	if (!spool->filled)
		return parse(spool, trace, request);
	while ((status = gt_sorter_next(spool->records, &record, request->err)) > 0 &&
	       record.size) {
		gt_unpack_head((struct gt_text){record.bytes, record.size}, &event, &rest);
		status = !event.arg_count || gt_unpack_args(&event, &rest)
				 ? request->deliver(request->context, &event, request->err)
				 : gt_fail_memory(request->err);
		if (status < 0)
			break;
	}
	free(rest.args.items);
	return GT_MIN(status, 0);
}

void gt_spool_end_pass(struct gt_spool *spool, bool failed)
{
	spool->filled = spool->records && !failed;
	if (spool->filled) {
		gt_sorter_rewind(spool->records);
	} else {
		gt_sorter_destroy(spool->records);
		spool->records = NULL;
	}
}
