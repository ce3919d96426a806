#include "import/io/csv.h"

#include "import/io/span.h"

#include <inttypes.h>

static void end_field(struct gt_csv *csv)
{
	/* Until the record is whole the text may move, so this is where the field ends in it. */
	if (csv->count < GT_CSV_MOST_FIELDS)
		csv->fields[csv->count++].size = csv->text.size;
}

/* Takes quoted text up to its closing quote, and says whether there was one. rocprofv3 does not
 * double the quotes in a name, so only a quote that ends the field closes it. */
static bool take_quoted(struct gt_csv *csv, struct gt_text *line)
{
	for (;;) {
		size_t before = line->size;
		struct gt_text piece = gt_span_split(line, '"');

		gt_buffer_append(&csv->text, piece.bytes, piece.size);
		if (piece.size == before)
			return false;
		if (!line->size || line->bytes[0] == csv->separator)
			return true;
		gt_buffer_byte(&csv->text, '"');
		*line = gt_span_after(*line, line->bytes[0] == '"');
	}
}

/* Says whether the line ends inside quotes. */
static bool take_line(struct gt_csv *csv, struct gt_text line, bool quoted)
{
	for (;; quoted = false) {
		if (!quoted && gt_span_starts(line, "\"")) {
			line = gt_span_after(line, 1);
			quoted = true;
		}
		if (quoted && !take_quoted(csv, &line))
			return true;

		size_t before = line.size;
		struct gt_text rest = gt_span_split(&line, csv->separator);
		bool last = rest.size == before;

		rest = gt_span_trim(rest);
		gt_buffer_append(&csv->text, rest.bytes, rest.size);
		end_field(csv);
		if (last)
			return false;
	}
}

/* A spreadsheet saves an empty row as its separators. */
static bool is_blank(struct gt_text line)
{
	while (line.size &&
	       (gt_is_space(line.bytes[0]) || line.bytes[0] == ',' || line.bytes[0] == ';'))
		line = gt_span_after(line, 1);
	return !line.size;
}

int gt_csv_next(struct gt_csv *csv, struct gt_error *err)
{
	struct gt_text line;
	bool quoted = false;
	int status;

	csv->count = csv->text.size = 0;
	while ((status = gt_window_line(csv->in, &line, err)) > 0) {
		csv->line++;
		if (!quoted && is_blank(line))
			continue;
		if (!csv->separator)
			csv->separator = gt_span_has(line, ",")	  ? ','
					 : gt_span_has(line, ";") ? ';'
								  : '\t';
		gt_buffer_append(&csv->text, "\n", quoted);
		quoted = take_line(csv, line, quoted);
		csv->unterminated = csv->in->at[-1] != csv->in->newline;
		if (!quoted)
			break;
		if (csv->text.size > GT_RECORD_LIMIT)
			return gt_fail(err,
				       "%s: line %" PRIu64
				       ": a field is longer than the limit of %d MiB; "
				       "look for a quote that is never closed",
				       csv->in->label, csv->line, GT_RECORD_LIMIT_MIB);
	}
	if (status < 0 || (!status && !quoted))
		return status;
	if (quoted) {
		end_field(csv);
		csv->unterminated = true;
	}

	const char *text = gt_buffer_string(&csv->text);

	if (csv->text.failed)
		return gt_fail_memory(err);
	for (size_t i = 0, first = 0; i < csv->count; i++) {
		csv->fields[i] = (struct gt_text){text + first, csv->fields[i].size - first};
		first += csv->fields[i].size;
	}
	return 1;
}

void gt_csv_finish(struct gt_csv *csv)
{
	gt_buffer_finish(&csv->text);
}
