#include "launch/counter_list.h"

#include "backends/catalog/catalog.h"
#include "base/measurements.h"
#include "base/text.h"
#include "import/io/csv.h"
#include "import/io/span.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define FILE_LIMIT (4u << 20)
#define SEPARATORS ",; \t\r\n\"'"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
#define TITLE_ROW_LIMIT 5
#define NO_COLUMN SIZE_MAX

const struct gt_counter_set gt_counter_sets[] = {
	{"basic", "memory_bandwidth,memory_busy,alu_busy,tensor_busy,occupancy,instructions",
	 "what limits a kernel"},
	{"memory", "memory_read,memory_written,memory_bandwidth,l1_hit_rate,l2_hit_rate",
	 "traffic and caches"},
	{"roofline",
	 "memory_bytes,flops_fp16,flops_fp32,flops_fp64,flops_tensor,peak_bandwidth,peak_fp32,"
	 "peak_fp64,peak_tensor",
	 "what the report's roofline needs"},
	{0},
};

struct list_reader {
	struct gt_counter_list *list;
	char place[600];
	struct gt_error *err;
};

static bool is_among(const char *words, const char *word)
{
	for (struct gt_text rest = gt_span(words); rest.size;)
		if (gt_span_is_any_case(gt_span_split(&rest, ' '), word))
			return true;
	return false;
}

static int explain_unknown(const struct list_reader *reader, const char *word)
{
	const char *nearest = "";
	unsigned best = UINT_MAX;

	for (size_t i = 0; i < GT_PORTABLE_COUNT + GT_COUNT_OF(gt_counter_sets) - 1; i++) {
		const char *name = i < GT_PORTABLE_COUNT
					   ? gt_portable_counters[i].name
					   : gt_counter_sets[i - GT_PORTABLE_COUNT].name;
		unsigned distance = strcasestr(name, word) ? 1 : gt_text_distance(word, name);

		if (i < GT_PORTABLE_COUNT && is_among(gt_portable_counters[i].known_as, word))
			return gt_fail(reader->err,
				       "%s: '%.100s' is one of AMD's own counters; the nearest "
				       "portable one is '%s'",
				       reader->place, word, name);
		if (distance < best) {
			best = distance;
			nearest = name;
		}
	}
	return gt_fail(reader->err,
		       "%s: there is no counter '%.100s'; the nearest is '%s', and 'gputape "
		       "counters' lists them",
		       reader->place, word, nearest);
}

/* NVIDIA's names begin with a unit and two underscores. One is missing in many a misspelling.
 * AMD's have no form of their own. */
static bool may_be_native(const char *word)
{
	return !word[strspn(word, NAME_CHARACTERS)] &&
	       (strstr(word, "__") || strchr(word, '.') || gt_counters_are_amds());
}

static int add_name(const struct list_reader *reader, const char *word)
{
	struct gt_counter_list *list = reader->list;
	int id = gt_portable_find(word);

	if (id < 0 && !may_be_native(word))
		return explain_unknown(reader, word);
	word = id < 0 ? word : gt_portable_counters[id].name;
	for (size_t i = 0; i < list->names.count; i++)
		if (strcasecmp(list->names.items[i], word) == 0)
			return 0;
	if (list->names.count == GT_COUNTER_LIMIT)
		return gt_fail(reader->err, "%s: one run collects at most %d counters",
			       reader->place, GT_COUNTER_LIMIT);
	char *copy = gt_arena_copy(&list->texts, word, strlen(word));
	char **slot = copy ? gt_array_push(&list->names) : NULL;

	if (!slot)
		return gt_fail_memory(reader->err);
	*slot = copy;
	return 0;
}

static int add_word(const struct list_reader *reader, const char *word)
{
	const struct gt_counter_set *set = gt_counter_sets;
	char member[GT_COUNTER_NAME_SIZE];

	while (set->name && strcasecmp(set->name, word) != 0)
		set++;
	if (!set->name)
		return add_name(reader, word);
	for (struct gt_text rest = gt_span(set->members); rest.size;) {
		struct gt_text next = gt_span_split(&rest, ',');

		snprintf(member, sizeof(member), "%.*s", (int)next.size, next.bytes);
		if (add_name(reader, member) < 0)
			return -1;
	}
	return 0;
}

static int add_words(const struct list_reader *reader, struct gt_text text)
{
	char word[GT_COUNTER_NAME_SIZE];

	while (text.size) {
		size_t size = 0;

		while (size < text.size && !strchr(SEPARATORS, text.bytes[size]))
			size++;
		if (size >= sizeof(word))
			return gt_fail(reader->err, "%s: a name is longer than %d bytes",
				       reader->place, GT_COUNTER_NAME_SIZE - 1);
		memcpy(word, text.bytes, size);
		word[size] = '\0';
		if (size && add_word(reader, word) < 0)
			return -1;
		text = gt_span_after(text, GT_MAX(size, 1));
	}
	return 0;
}

/* The column of names, if this row is a table's heading. */
static size_t find_heading(const struct gt_csv *row)
{
	static const char *const headings[] = {
		"name",	  "names",   "counter",	    "counters",	   "counter name", "counter_name",
		"metric", "metrics", "metric name", "metric_name", "pmc"};

	for (size_t i = 0; i < row->count; i++)
		for (size_t k = 0; k < GT_COUNT_OF(headings); k++)
			if (gt_span_is_any_case(gt_span_trim(row->fields[i]), headings[k]))
				return i;
	return NO_COLUMN;
}

/* Takes rocprof's "pmc:" off a line. Returns false for its other lines, which hold no names. */
static bool take_keyword(const struct list_reader *reader, struct gt_text *first)
{
	static const char *const others[][2] = {
		{"range", "--launches"}, {"kernel", "--kernels"}, {"gpu", "CUDA_VISIBLE_DEVICES"}};
	struct gt_text rest = *first, keyword = gt_span_trim(gt_span_split(&rest, ':'));

	if (!gt_span_has(*first, ":"))
		return true;
	if (gt_span_is_any_case(keyword, "pmc"))
		*first = rest;
	for (size_t i = 0; i < GT_COUNT_OF(others); i++) {
		if (!gt_span_is_any_case(keyword, others[i][0]))
			continue;
		if (gt_span_trim(rest).size)
			gt_cli_warning("%s: '%s:' is ignored; %s does that", reader->place,
				       others[i][0], others[i][1]);
		return false;
	}
	return true;
}

/* Returns 1 for a row that holds only a comment. */
static int check_row(const struct list_reader *reader, struct gt_csv *row)
{
	struct gt_text first = gt_span_trim(row->fields[0]);

	if (memchr(row->text.data, '\0', row->text.size))
		return gt_fail(reader->err, "%s: not text; save a spreadsheet as CSV",
			       reader->place);
	if (gt_span_starts(first, "{") || gt_span_starts(first, "jobs:"))
		return gt_fail(
			reader->err,
			"%s: JSON and YAML are not read; list the names, or write 'pmc: A B'",
			reader->place);
	return gt_span_starts(first, "#");
}

static int add_row(const struct list_reader *reader, struct gt_csv *row, size_t column)
{
	if (!take_keyword(reader, &row->fields[0]))
		return 0;
	for (size_t i = 0; i < row->count; i++) {
		struct gt_text comment = row->fields[i];

		if (column != NO_COLUMN && i != column)
			continue;
		if (add_words(reader, gt_span_split(&comment, '#')) < 0)
			return -1;
		if (gt_span_has(row->fields[i], "#"))
			break;
	}
	return 0;
}

/* What is no list of names may be a title above a table. If not, the first error stands. */
static int skip_title(struct gt_csv *row, size_t *column)
{
	struct gt_error ignored;

	for (int i = 0; i < TITLE_ROW_LIMIT && *column == NO_COLUMN; i++) {
		row->separator = 0;
		if (gt_csv_next(row, &ignored) <= 0)
			break;
		*column = find_heading(row);
	}
	return *column == NO_COLUMN ? -1 : 0;
}

static int add_rows(struct list_reader *reader, struct gt_csv *row)
{
	const char *path = row->in->label;
	size_t column = NO_COLUMN;
	bool is_first = true;
	int status;

	while ((status = gt_csv_next(row, reader->err)) > 0) {
		snprintf(reader->place, sizeof(reader->place), "%.500s:%" PRIu64, path, row->line);
		if ((status = check_row(reader, row)) < 0)
			return -1;
		/* A comment says nothing about how the columns are separated. */
		if (status && is_first)
			row->separator = 0;
		if (status)
			continue;
		bool is_heading = is_first && (column = find_heading(row)) != NO_COLUMN;
		size_t known = reader->list->names.count;

		if (!is_heading && add_row(reader, row, column) < 0) {
			if (!is_first || skip_title(row, &column) < 0)
				return -1;
			reader->list->names.count = known;
		}
		is_first = false;
	}
	return status;
}

int gt_counter_list_read(struct gt_counter_list *list, const char *path, const char *bytes,
			 size_t size, struct gt_error *err)
{
	struct list_reader reader = {.list = list, .err = err};
	struct gt_window in = gt_window_of_text((struct gt_text){bytes, size}, path);
	struct gt_csv row = {.in = &in};
	int status = add_rows(&reader, &row);

	if (status == 0 && !list->names.count)
		status = gt_fail(err, "%s: names no counter; list one on each line", path);
	gt_csv_finish(&row);
	return status;
}

int gt_counter_list_add_text(struct gt_counter_list *list, const char *place, const char *text,
			     struct gt_error *err)
{
	struct list_reader reader = {.list = list, .err = err};

	snprintf(reader.place, sizeof(reader.place), "%s", place);
	return add_words(&reader, gt_span(text));
}

int gt_counter_list_add(struct gt_counter_list *list, const struct gt_words *typed,
			const struct gt_words *files, struct gt_error *err)
{
	int status = 0;

	for (size_t i = 0; status == 0 && i < files->count; i++) {
		struct gt_buffer content = {0};

		status = gt_typed_file_read(files->items[i], FILE_LIMIT, &content, err);
		if (status == 0)
			status =
				gt_counter_list_read(list, files->items[i],
						     gt_buffer_string(&content), content.size, err);
		gt_buffer_finish(&content);
	}
	for (size_t i = 0; status == 0 && i < typed->count; i++)
		status = gt_counter_list_add_text(list, "--counters", typed->items[i], err);
	if (status == 0 && typed->count && !list->names.count)
		return gt_fail(err, "--counters names no counter; 'gputape counters' lists them");
	return status;
}

void gt_counter_list_finish(struct gt_counter_list *list)
{
	free(list->names.items);
	gt_arena_finish(&list->texts);
	*list = (struct gt_counter_list){0};
}
