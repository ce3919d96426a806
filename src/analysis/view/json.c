#include "analysis/view/document.h"

static void write_members(struct gt_buffer *out, const struct gt_catalog *catalog,
			  const struct gt_column *columns, const void *row)
{
	for (const struct gt_column *column = columns; column->key; column++) {
		gt_buffer_printf(out, "%s\"%s\": ", column == columns ? "" : ", ", column->key);
		gt_cell_json(out, catalog, column, row);
	}
}

static void write_table(FILE *file, struct gt_buffer *out, const struct gt_catalog *catalog,
			const struct gt_table *table)
{
	gt_buffer_printf(out, ",\n \"%s\": ", table->key);
	if (table->totals) {
		gt_buffer_byte(out, '{');
		write_members(out, catalog, table->total_columns, table->totals);
		gt_buffer_printf(out, ", \"%s\": ", table->rows_key);
	}
	gt_buffer_byte(out, '[');
	for (size_t i = 0; i < table->row_count; i++) {
		gt_buffer_text(out, i ? ",\n  {" : "\n  {");
		write_members(out, catalog, table->columns, gt_table_row(table, i));
		gt_buffer_byte(out, '}');
		gt_view_flush(file, out);
	}
	gt_buffer_text(out, table->totals ? "]}" : "]");
}

int gt_write_json(FILE *file, const struct gt_document *document, struct gt_error *err)
{
	struct gt_buffer out = {0};

	gt_buffer_byte(&out, '{');
	write_members(&out, document->catalog, document->fact_columns, document->facts);
	for (size_t i = 0; i < document->tables.count; i++)
		write_table(file, &out, document->catalog, &document->tables.items[i]);
	gt_buffer_text(&out, "}\n");
	return gt_view_end(file, &out, err);
}
