#include "host/functions/standalone.h"

#include "base/file.h"
#include "base/text.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "tape/run_folder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SUFFIX ".tape"

static void apply_defaults(const char *defaults)
{
	for (; *defaults; defaults += strlen(defaults) + 1) {
		size_t size = strcspn(defaults, "=");
		char name[64];

		snprintf(name, sizeof(name), "%.*s", (int)size, defaults);
		if (defaults[size])
			gt_setting_put(name, defaults + size + 1, false);
	}
}

/* Another run's tape is never joined or replaced: after a.tape comes a-2.tape. */
static bool claim_folder(struct gt_run_folder *folder, const char *wanted, bool is_named)
{
	struct gt_error err;

	if (gt_run_folder_claim(folder, wanted, GT_CLAIM_ANY_NAME,
				(char *[]){program_invocation_name, NULL}, &err) != GT_CLAIM_MADE) {
		gt_process_warn("the program runs untraced: %s", err.message);
		return false;
	}
	close(folder->run);
	if (is_named && strcmp(folder->name, wanted) != 0)
		gt_process_warn("GPUTAPE_OUTPUT is taken, so the tape is %s", folder->name);
	else if (!is_named && !gt_settings()->hosttrace)
		gt_process_warn("the tape is %s", folder->name);
	return true;
}

void gt_standalone_start(const char *defaults)
{
	static bool has_started;
	struct gt_run_folder folder;
	char usual[PATH_MAX];
	const char *output = gt_settings()->output, *joined = gt_settings()->joined;

	if (has_started)
		return;
	has_started = true;
	apply_defaults(defaults);
	snprintf(usual, sizeof(usual), "%.200s" SUFFIX, program_invocation_short_name);
	if (gt_settings()->hosttrace)
		gt_stand_in_start(usual);
	if (output && (gt_settings()->preload || (joined && strcmp(joined, output) == 0)))
		return;
	/* Children that are instrumented too join this run, wherever they go. */
	if (claim_folder(&folder, output ? output : usual, output)) {
		setenv("GPUTAPE_OUTPUT", folder.path, 1);
		setenv("GPUTAPE_JOINED", folder.path, 1);
	}
	gt_setting_put("OUTPUT", folder.path, true);
}
