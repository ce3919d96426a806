/* The state of the .atp reader, and how it takes fields off the front of a row. */
#ifndef GT_IMPORT_ATP_READER_H
#define GT_IMPORT_ATP_READER_H

#include "import/conventions.h"
#include "import/io/decimal.h"
#include "stream/sorter.h"

enum gt_atp_section {
	HEADER,
	CALLS,
	CALL_TIMES,
	KERNELS,
	MARKERS,
	UNREAD
};
enum gt_atp_expected {
	THREAD,
	COUNT,
	ROWS
};

struct gt_atp_open_marker {
	int64_t start;
	gt_name name;
	gt_name group;
};

struct gt_atp_reader {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_sorter *calls; /* Rows of both sections, by thread and number. */
	GT_ARRAY(struct gt_atp_open_marker) markers;
	struct gt_buffer text;
	struct gt_buffer arguments;
	uint32_t process;
	enum gt_atp_section section;
	enum gt_atp_expected expected;
	int64_t thread;
	int64_t row;
	int64_t rows;
	uint64_t line;
	uint64_t correlation;
	uint64_t first_malformed;
};

/* Keeps a row of either section of calls, until both have been read. */
int gt_atp_hold_call_row(struct gt_atp_reader *atp, struct gt_text row);
int gt_atp_emit_calls(struct gt_atp_reader *atp);

static inline struct gt_text take_word(struct gt_text *row)
{
	/* Columns are padded with dozens of spaces. */
	while (gt_span_starts(*row, "        "))
		*row = gt_span_after(*row, 8);
	*row = gt_span_trim(*row);
	return gt_span_split(row, ' ');
}

static inline bool take_number(struct gt_text *row, int64_t *number)
{
	return gt_decimal_integer(take_word(row), number);
}

static inline bool take_times(struct gt_text *row, struct gt_event *event)
{
	int64_t start;
	int64_t end;

	if (!take_number(row, &start) || !take_number(row, &end))
		return false;
	gt_import_set_times(event, start, end);
	return true;
}

static inline void skip_words(struct gt_text *row, int count)
{
	while (count--)
		take_word(row);
}

static inline gt_name take_name(struct gt_atp_reader *atp, struct gt_text *row)
{
	struct gt_text word = take_word(row);

	if (!word.size || !memchr(word.bytes, '&', word.size))
		return gt_import_name(atp->import, word);
	atp->text.size = 0;
	while (word.size) {
		bool space = gt_span_starts(word, "&nbsp;");
		bool comma = gt_span_starts(word, "&comma;");

		gt_buffer_byte(&atp->text, space ? ' ' : comma ? ',' : word.bytes[0]);
		word = gt_span_after(word, space   ? strlen("&nbsp;")
					   : comma ? strlen("&comma;")
						   : 1);
	}
	return gt_import_name(atp->import, (struct gt_text){atp->text.data, atp->text.size});
}

static inline int malformed(struct gt_atp_reader *atp)
{
	if (!atp->import->facts.lost++)
		atp->first_malformed = atp->line;
	return 0;
}

#endif
