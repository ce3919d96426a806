/* What report, steps and diff share: the choice of output, and printing a document in it. */
#ifndef GT_COMMAND_PRESENT_H
#define GT_COMMAND_PRESENT_H

#include "analysis/selection.h"
#include "analysis/view/document.h"
#include "command/command.h"
#include "command/terminal.h"

struct gt_presentation {
	bool json;
	bool csv;
	bool wide;
	uint64_t top;
	const char *sections;
};

#define GT_DEFAULT_TOP 10

/* Rows for a command's options; `base` is the offset of a gt_presentation in its settings. */
/* clang-format off */
#define GT_PRESENT_OPTION(base, name, member, type, value, help) \
	{name, 0, GT_OPTION_##type, (base) + offsetof(struct gt_presentation, member), value, help}

#define GT_FORMAT_OPTIONS(base) \
	GT_PRESENT_OPTION(base, "json", json, FLAG, NULL, "print one JSON object, with whole lists"), \
	GT_PRESENT_OPTION(base, "csv", csv, FLAG, NULL, "print one CSV table, with whole lists"), \
	GT_PRESENT_OPTION(base, "wide", wide, FLAG, NULL, "do not shorten names")

#define GT_SECTION_OPTIONS(base) \
	GT_PRESENT_OPTION(base, "top", top, NUMBER, "N", "rows of each text table (10); 0 for all"), \
	GT_PRESENT_OPTION(base, "sections", sections, TEXT, "LIST", "only these, such as kernels,calls")
/* clang-format on */

/* Exits with a usage error if the options contradict each other. */
void gt_cli_check_presentation(const struct gt_command *command,
			       const struct gt_presentation *presentation);

/* "a.json", or "a.json and 2 more, steps 3-5". */
gt_name gt_cli_title(struct gt_catalog *catalog, const struct gt_words *paths,
		     const struct gt_cut_options *cut);

/* Prints on standard output. */
int gt_cli_present(struct gt_document *document, const struct gt_presentation *presentation,
		   struct gt_error *err);

#endif
