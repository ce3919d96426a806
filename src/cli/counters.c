/* `counters`: what can be counted, and how many passes a choice takes. */
#include "analysis/amount.h"
#include "analysis/labels.h"
#include "backends/catalog/catalog.h"
#include "cli/commands.h"
#include "command/present.h"
#include "launch/counter_list.h"

#include <inttypes.h>
#include <stdlib.h>

struct counters_args {
	struct gt_presentation presentation;
	const char *chip;
	bool all;
	struct gt_words counters, files;
};

struct counter_row {
	gt_name name, unit, description, formula;
};

struct facts {
	gt_name chip;
	int64_t passes;
};

struct counter_listing {
	struct gt_catalog catalog;
	struct gt_words wanted;
	GT_ARRAY(struct counter_row) counters, sets;
	struct facts facts;
};

#define FIELD(name) offsetof(struct counters_args, name)

static const struct gt_option options[] = {
	{"all", 0, GT_OPTION_FLAG, FIELD(all), NULL, "list the vendor's own counters too"},
	{"chip", 0, GT_OPTION_TEXT, FIELD(chip), "NAME",
	 "for this chip, such as GH100; needs no GPU"},
	{"counters", 0, GT_OPTION_LIST, FIELD(counters), "NAME,...",
	 "check these, and say how many passes they take"},
	{"counter-file", 0, GT_OPTION_LIST, FIELD(files), "FILE", "the same for a file's counters"},
	GT_FORMAT_OPTIONS(FIELD(presentation)),
	{0},
};

/* Text puts the column "name" last, which suits the descriptions better here. */
static const struct gt_column text_columns[] = {
	GT_COLUMN(counter_row, name, "counter", "name", NAME, ALWAYS),
	GT_COLUMN(counter_row, unit, "unit", "unit", NAME, IF_USED),
	GT_COLUMN(counter_row, description, "name", "what it is", NAME, ALWAYS),
	{0},
};

static const struct gt_column set_columns[] = {
	GT_COLUMN(counter_row, name, "counter", "name", NAME, ALWAYS),
	GT_COLUMN(counter_row, description, "description", "what it is", NAME, ALWAYS),
	GT_COLUMN(counter_row, formula, "name", "counters", NAME, ALWAYS),
	{0},
};

static const struct gt_column data_columns[] = {
	GT_COLUMN(counter_row, name, "name", "", NAME, ALWAYS),
	GT_COLUMN(counter_row, unit, "unit", "", NAME, ALWAYS),
	GT_COLUMN(counter_row, description, "description", "", NAME, ALWAYS),
	GT_COLUMN(counter_row, formula, "made_of", "", NAME, ALWAYS),
	{0},
};

static const struct gt_column fact_columns[] = {
	GT_COLUMN(facts, chip, "chip", "", NAME, ALWAYS),
	GT_COLUMN(facts, passes, "passes", "", COUNT, ALWAYS),
	{0},
};

static bool is_wanted(const struct counter_listing *listing, const struct gt_counter_info *counter)
{
	for (size_t i = 0; i < listing->wanted.count; i++)
		if (!strcasestr(counter->name, listing->wanted.items[i]) &&
		    !strcasestr(counter->description, listing->wanted.items[i]))
			return false;
	return true;
}

static void fill(struct counter_listing *listing, struct counter_row *row,
		 const struct gt_counter_info *counter)
{
	struct gt_catalog *catalog = &listing->catalog;

	catalog->failed |= !row;
	if (row)
		*row = (struct counter_row){gt_catalog_name(catalog, counter->name),
					    gt_catalog_name(catalog, counter->unit),
					    gt_catalog_name(catalog, counter->description),
					    gt_catalog_name(catalog, counter->formula)};
}

static void add_counter(void *context, const struct gt_counter_info *counter)
{
	struct counter_listing *listing = context;

	if (is_wanted(listing, counter))
		fill(listing, gt_array_push(&listing->counters), counter);
}

static void add_sets(struct counter_listing *listing)
{
	for (const struct gt_counter_set *set = gt_counter_sets; set->name; set++) {
		struct gt_counter_info info = {set->name, "", set->description, set->members};

		if (is_wanted(listing, &info))
			fill(listing, gt_array_push(&listing->sets), &info);
	}
}

static int gather(struct counter_listing *listing, const struct counters_args *settings,
		  const struct gt_words *names, struct gt_error *err)
{
	struct gt_catalog_request request = {
		.chip = settings->chip,
		.names = names->items,
		.name_count = names->count,
		.with_native = !names->count && (settings->all || listing->wanted.count),
		.tell = add_counter,
		.context = listing,
	};
	struct gt_catalog_answer answer;

	if (gt_counter_catalog(&request, &answer, err) < 0) {
		if (settings->chip || settings->all || names->count)
			return -1;
		gt_cli_warning("%s. These are the portable names; --chip GH100 shows a chip's own",
			       err->message);
		for (const struct gt_portable_counter *counter = gt_portable_counters;
		     counter < gt_portable_counters + GT_PORTABLE_COUNT; counter++)
			add_counter(listing, &(struct gt_counter_info){counter->name, counter->unit,
								       counter->description, ""});
	}
	if (!names->count)
		add_sets(listing);
	if (!listing->counters.count && !listing->sets.count)
		return gt_fail(err, "no counter has those words in its name or its description");
	listing->facts = (struct facts){gt_catalog_name(&listing->catalog, answer.chip),
					names->count ? (int64_t)answer.passes : GT_UNKNOWN};
	return 0;
}

static int present(struct counter_listing *listing, const struct gt_presentation *presentation,
		   struct gt_error *err)
{
	struct gt_catalog *catalog = &listing->catalog;
	bool is_text = !presentation->json && !presentation->csv;
	int64_t passes = listing->facts.passes;
	struct gt_document document = {
		.catalog = catalog,
		.title = listing->facts.chip ? listing->facts.chip
					     : gt_catalog_name(catalog, "Any GPU"),
		.subtitle = passes == GT_UNKNOWN
				    ? gt_catalog_name(catalog, "give these to --counters; --all or "
							       "a word finds the vendor's own")
				    : gt_name_printf(catalog, "these take %" PRId64 " pass%s",
						     passes, passes == 1 ? "" : "es"),
		.fact_columns = fact_columns,
		.facts = &listing->facts,
	};

	gt_document_add(&document,
			(struct gt_table){.key = "counters",
					  .title = "Counters",
					  .columns = is_text ? text_columns : data_columns,
					  GT_ROWS(listing->counters)});
	gt_document_add(&document,
			(struct gt_table){.key = "sets",
					  .title = "Sets",
					  .columns = is_text ? set_columns : data_columns,
					  GT_ROWS(listing->sets)});
	int status = gt_cli_present(&document, presentation, err);

	gt_document_finish(&document);
	return status;
}

static int run(int argc, char **argv)
{
	struct counters_args settings = {0};
	struct gt_counter_list chosen = {0};
	struct counter_listing listing = {0};
	struct gt_error err;

	gt_cli_parse(&gt_command_counters, argc, argv, &settings, &listing.wanted);
	gt_cli_check_presentation(&gt_command_counters, &settings.presentation);
	bool failed = gt_counter_list_add(&chosen, &settings.counters, &settings.files, &err) ||
		      gather(&listing, &settings, &chosen.names, &err) ||
		      present(&listing, &settings.presentation, &err);

	gt_counter_list_finish(&chosen);
	gt_catalog_finish(&listing.catalog);
	free(listing.counters.items);
	free(listing.sets.items);
	return failed ? gt_cli_error("%s", err.message) : 0;
}

const struct gt_command gt_command_counters = {
	.name = "counters",
	.usage = "[OPTIONS] [WORD...]",
	.summary = "list the hardware counters that --counters can collect",
	.example = "gputape counters --chip GH100 dram bytes",
	.options = options,
	.run = run,
};
