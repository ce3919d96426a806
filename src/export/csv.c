/* One row for each event, by start time. */
#include "base/text.h"
#include "export/format.h"
#include "export/table.h"
#include "export/values.h"

static void put_cell(struct gt_buffer *out, const struct gt_catalog *catalog,
		     enum gt_event_cell_type type, const struct gt_event_cell *cell)
{
	struct gt_text text;

	switch (type) {
	case GT_EVENT_CELL_INT:
		gt_buffer_int(out, cell->number);
		break;
	case GT_EVENT_CELL_UINT:
		gt_buffer_uint(out, (uint64_t)cell->number);
		break;
	case GT_EVENT_CELL_REAL:
		gt_export_double(out, cell->real);
		break;
	case GT_EVENT_CELL_NAME:
	case GT_EVENT_CELL_TEXT:
		text = type == GT_EVENT_CELL_TEXT ? cell->text
						  : gt_catalog_text(catalog, (gt_name)cell->number);
		gt_text_csv(out, text.bytes, text.size);
		break;
	}
}

static int write_row(void *context, const struct gt_event_cell cells[GT_COLUMNS],
		     struct gt_error *err)
{
	const struct gt_export *export = context;
	struct gt_buffer *out = &export->output->pending;

	for (size_t i = 0; i < GT_COLUMNS; i++) {
		if (i)
			gt_buffer_byte(out, ',');
		if (cells[i].present)
			put_cell(out, export->source->catalog, gt_event_columns[i].type, &cells[i]);
	}
	gt_buffer_text(out, export->crlf ? "\r\n" : "\n");
	return gt_output_drain(export->output, err);
}

static int write_csv(const struct gt_export *export, struct gt_error *err)
{
	struct gt_buffer *out = &export->output->pending;

	for (size_t i = 0; i < GT_COLUMNS; i++)
		gt_buffer_printf(out, "%s%s", i ? "," : "", gt_event_columns[i].name);
	gt_buffer_text(out, export->crlf ? "\r\n" : "\n");
	return gt_table_read(export->source, write_row, (void *)export, err);
}

const struct gt_export_format gt_export_format_csv = {
	.name = "csv",
	.extensions = (const char *const[]){".csv", NULL},
	.has_lines = true,
	.write = write_csv,
};
