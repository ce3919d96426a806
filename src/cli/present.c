#include "cli/present.h"

#include "analysis/labels.h"

#include <stdlib.h>
#include <sys/ioctl.h>

#define WIDTH_WITHOUT_TERMINAL 140

void gt_cli_check_presentation(const struct gt_command *command,
			       const struct gt_presentation *presentation)
{
	if (presentation->json && presentation->csv)
		exit(gt_cli_usage_error(command, "give --json or --csv, not both"));
}

gt_name gt_cli_files_title(struct gt_catalog *catalog, const struct gt_words *paths)
{
	const char *first = strcmp(paths->items[0], "-") == 0 ? "standard input" : paths->items[0];

	if (paths->count == 1)
		return gt_catalog_name(catalog, first);
	return gt_name_printf(catalog, "%s and %zu more", first, paths->count - 1);
}

struct gt_text_style gt_cli_text_style(FILE *out)
{
	struct gt_text_style style = {.width = WIDTH_WITHOUT_TERMINAL,
				      .colour = gt_cli_colour(fileno(out))};
	struct winsize size;

	if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col)
		style.width = size.ws_col;
	return style;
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
