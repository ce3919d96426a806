#include "analysis/view/document.h"

static void write_table(FILE *file, struct gt_buffer *out, const struct gt_catalog *catalog,
			const struct gt_table *table);

static bool is_left_out(const struct gt_column *column, const void *row)
{
	return column->visibility == GT_SHOW_IF_SET &&
	       (column->type == GT_CELL_NAME ? !GT_CELL(gt_name, column, row)
					     : gt_cell_is_unknown(column, row));
}

static void write_members(FILE *file, struct gt_buffer *out, const struct gt_catalog *catalog,
			  const struct gt_column *columns, const void *row)
{
	const char *separator = "";

	for (const struct gt_column *column = columns; column->key; column++) {
		if (is_left_out(column, row))
			continue;
		gt_buffer_printf(out, "%s\"%s\": ", separator, column->key);
		separator = ", ";
		if (column->type == GT_CELL_TABLE)
			write_table(file, out, catalog, &GT_CELL(struct gt_table, column, row));
		else
			gt_cell_json(out, catalog, column, row);
	}
}

static void write_rows(FILE *file, struct gt_buffer *out, const struct gt_catalog *catalog,
		       const struct gt_table *table)
{
	gt_buffer_byte(out, '[');
	for (size_t i = 0; i < table->row_count; i++) {
		if (*table->columns->key) {
			gt_buffer_text(out, i ? ",\n  {" : "\n  {");
			write_members(file, out, catalog, table->columns, gt_table_row(table, i));
			gt_buffer_byte(out, '}');
		} else {
			gt_buffer_text(out, i ? ", " : "");
			gt_cell_json(out, catalog, table->columns, gt_table_row(table, i));
		}
		gt_view_flush(file, out);
	}
	gt_buffer_byte(out, ']');
}

static void write_table(FILE *file, struct gt_buffer *out, const struct gt_catalog *catalog,
			const struct gt_table *table)
{
	if (table->totals) {
		gt_buffer_byte(out, '{');
		write_members(file, out, catalog, table->total_columns, table->totals);
		if (table->rows_key) {
			gt_buffer_printf(out, ", \"%s\": ", table->rows_key);
			write_rows(file, out, catalog, table);
		}
		gt_buffer_byte(out, '}');
	} else if (table->columns) {
		write_rows(file, out, catalog, table);
	} else {
		gt_buffer_text(out, "null");
	}
}

int gt_write_json(FILE *file, const struct gt_document *document, struct gt_error *err)
{
	struct gt_buffer out = {0};

	gt_buffer_byte(&out, '{');
	write_members(file, &out, document->catalog, document->fact_columns, document->facts);
	for (size_t i = 0; i < document->tables.count; i++) {
		gt_buffer_printf(&out, ",\n \"%s\": ", document->tables.items[i].key);
		write_table(file, &out, document->catalog, &document->tables.items[i]);
	}
	gt_buffer_text(&out, "}\n");
	return gt_view_end(file, &out, err);
}
