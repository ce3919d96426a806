#include "command/present.h"

#include "analysis/labels.h"

#include <stdlib.h>

void gt_cli_check_presentation(const struct gt_command *command,
			       const struct gt_presentation *presentation)
{
	if (presentation->json && presentation->csv)
		exit(gt_cli_usage_error(command, "give --json or --csv, not both"));
}

gt_name gt_cli_title(struct gt_catalog *catalog, const struct gt_words *paths,
		     const struct gt_cut_options *cut)
{
	const char *first = strcmp(paths->items[0], "-") == 0 ? "standard input" : paths->items[0];
	char more[32] = "";

	if (paths->count > 1)
		snprintf(more, sizeof(more), " and %zu more", paths->count - 1);
	if (cut->time)
		return gt_name_printf(catalog, "%s%s, time %s", first, more, cut->time);
	if (cut->steps)
		return gt_name_printf(catalog, "%s%s, steps %s", first, more, cut->steps);
	return gt_name_printf(catalog, "%s%s%s", first, more,
			      gt_cut_wanted(cut) ? ", all steps" : "");
}

int gt_cli_present(struct gt_document *document, const struct gt_presentation *presentation,
		   struct gt_error *err)
{
	struct gt_text_style style = gt_cli_text_style(stdout);

	if (document->catalog->failed || document->catalog->names.failed)
		return gt_fail_memory(err);
	if (presentation->sections && gt_document_select(document, presentation->sections, err) < 0)
		return -1;
	if (presentation->json || presentation->csv) {
		for (size_t i = 0; i < document->cautions.count; i++)
			gt_cli_warning("%s", gt_catalog_text(document->catalog,
							     document->cautions.items[i])
						     .bytes);
		return (presentation->json ? gt_write_json : gt_write_csv)(stdout, document, err);
	}
	style.top = presentation->top;
	if (presentation->wide)
		style.width = 0;
	return gt_write_text(stdout, document, style, err);
}
