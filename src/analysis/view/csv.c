#include "analysis/view/document.h"

#include <stdlib.h>

static const struct gt_column *find_column(const struct gt_table *table, const char *key)
{
	for (const struct gt_column *column = table->columns; column->key; column++)
		if (strcmp(column->key, key) == 0)
			return column;
	return NULL;
}

static bool is_first_with_key(const struct gt_document *document, const struct gt_table *table,
			      const char *key)
{
	for (const struct gt_table *earlier = document->tables.items; earlier < table; earlier++)
		if (find_column(earlier, key))
			return false;
	return true;
}

static void write_cell(struct gt_buffer *out, const struct gt_catalog *catalog,
		       const struct gt_column *column, const void *row)
{
	gt_buffer_byte(out, ',');
	if (!column || gt_cell_is_unknown(column, row))
		return;
	if (column->type == GT_CELL_NAME) {
		struct gt_text text = gt_catalog_text(catalog, GT_CELL(gt_name, column, row));

		gt_text_csv(out, text.bytes, text.size);
	} else {
		gt_cell_json(out, catalog, column, row);
	}
}

int gt_write_csv(FILE *file, const struct gt_document *document, struct gt_error *err)
{
	GT_ARRAY(const char *) keys = {0};
	struct gt_buffer out = {0};

	gt_buffer_text(&out, "section");
	for (size_t i = 0; i < document->tables.count; i++) {
		const struct gt_table *table = &document->tables.items[i];

		for (const struct gt_column *column = table->columns; column->key; column++) {
			if (!is_first_with_key(document, table, column->key))
				continue;
			if (gt_array_push(&keys))
				keys.items[keys.count - 1] = column->key;
			else
				out.failed = true;
			gt_buffer_printf(&out, ",%s", column->key);
		}
	}
	gt_buffer_byte(&out, '\n');
	for (size_t i = 0; i < document->tables.count; i++) {
		const struct gt_table *table = &document->tables.items[i];

		for (size_t row = 0; row < table->row_count; row++) {
			gt_buffer_text(&out, table->key);
			for (size_t k = 0; k < keys.count; k++)
				write_cell(&out, document->catalog,
					   find_column(table, keys.items[k]),
					   gt_table_row(table, row));
			gt_buffer_byte(&out, '\n');
			gt_view_flush(file, &out);
		}
	}
	free(keys.items);
	return gt_view_end(file, &out, err);
}
