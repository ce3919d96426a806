#include "analysis/view/document.h"

#include "analysis/amount.h"
#include "analysis/labels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

void gt_document_add(struct gt_document *document, struct gt_table table)
{
	struct gt_table *slot = gt_array_push(&document->tables);

	if (slot)
		*slot = table;
	document->catalog->failed |= !slot;
}

void gt_document_caution(struct gt_document *document, gt_name text)
{
	gt_name *slot = gt_array_push(&document->cautions);

	if (slot)
		*slot = text;
	document->catalog->failed |= !slot;
}

void gt_document_caution_about(struct gt_document *document, const struct gt_catalog *trace,
			       const char *subject)
{
	struct gt_catalog *catalog = document->catalog;
	uint64_t lost = gt_catalog_lost(trace);
	uint32_t duty = gt_sampled_percent(trace);

	if (lost)
		gt_document_caution(
			document, gt_name_printf(catalog, "%s is incomplete: %s records were lost.",
						 subject, gt_label_count(gt_amount(lost)).text));
	else if (!gt_catalog_complete(trace))
		gt_document_caution(document,
				    gt_name_printf(catalog,
						   "%s is incomplete: the figures cover only what "
						   "was recorded and could be read.",
						   subject));
	if (duty)
		gt_document_caution(
			document, gt_name_printf(catalog,
						 "%s is a sample: GPU work was timed for about "
						 "%" PRIu32 "%% of the run, and is not scaled up.",
						 subject, duty));
}

static bool word_is(const char *word, size_t size, const char *key)
{
	return strlen(key) == size && strncasecmp(word, key, size) == 0;
}

static bool is_listed(const char *keys, const char *key)
{
	for (size_t size; *(keys += strspn(keys, ", ")); keys += size) {
		size = strcspn(keys, ", ");
		if (word_is(keys, size, key))
			return true;
	}
	return false;
}

int gt_document_select(struct gt_document *document, const char *keys, struct gt_error *err)
{
	struct gt_table *tables = document->tables.items;
	struct gt_buffer known = {0};
	size_t kept = 0;
	int status = 0;

	for (size_t i = 0; i < document->tables.count; i++)
		gt_buffer_printf(&known, "%s%s", i ? ", " : "", tables[i].key);
	for (const char *word = keys; !status && *(word += strspn(word, ", "));) {
		size_t size = strcspn(word, ", "), i = 0;

		while (i < document->tables.count && !word_is(word, size, tables[i].key))
			i++;
		if (i == document->tables.count)
			status = gt_fail(err, "there is no section '%.*s'; the sections are %s",
					 (int)size, word, gt_buffer_string(&known));
		word += size;
	}
	for (size_t i = 0; i < document->tables.count; i++) {
		tables[i].quiet = false;
		if (is_listed(keys, tables[i].key))
			tables[kept++] = tables[i];
	}
	document->tables.count = kept;
	gt_buffer_finish(&known);
	return status;
}

void gt_document_finish(struct gt_document *document)
{
	free(document->cautions.items);
	free(document->tables.items);
	gt_arena_finish(&document->arena);
	*document = (struct gt_document){0};
}

int gt_view_end(FILE *out, struct gt_buffer *buffer, struct gt_error *err)
{
	bool failed = buffer->failed;

	gt_view_flush(out, buffer);
	gt_buffer_finish(buffer);
	return failed ? gt_fail_memory(err) : 0;
}
